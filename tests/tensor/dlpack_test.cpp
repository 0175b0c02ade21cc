#include "tensorbus/dlpack.hpp"

#include <array>

#include "support/bus_fixture.hpp"

namespace tensorbus::testing {
namespace {

/// Another library's tensor, which counts the calls of its deleter.
class DLPack : public ::testing::Test {
 protected:
  std::array<float, 8> values_{};
  std::array<std::int64_t, 2> shape_{2, 3};
  int deletions_ = 0;
  DLManagedTensorVersioned managed_{
      .version = {1, 0},
      .manager_ctx = &deletions_,
      .deleter = [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); },
      .dl_tensor = {values_.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape_.data()}};
};

TEST_F(DLPack, AnOffsetAndNullStridesAreHonouredAndNeverExported) {
  managed_.dl_tensor.byte_offset = 8;
  managed_.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  DLManagedTensorVersioned* exported = to_dlpack(from_dlpack(&managed_));
  const DLTensor& tensor = exported->dl_tensor;
  EXPECT_EQ(tensor.data, &values_[2]);
  EXPECT_EQ(tensor.byte_offset, 0U);
  EXPECT_EQ(Dims({tensor.strides, 2}), (Dims{3, 1}));
  EXPECT_EQ(exported->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
  EXPECT_EQ(deletions_, 0);
  exported->deleter(exported);
  EXPECT_EQ(deletions_, 1);
}

TEST_F(DLPack, ALegacyTensorMayHaveNoDeleter) {
  DLManagedTensor legacy{managed_.dl_tensor, nullptr, nullptr};
  EXPECT_EQ(from_dlpack(&legacy).shape(), (Dims{2, 3}));
}

TEST_F(DLPack, AMalformedTensorIsRefusedAndDeletedOnce) {
  const auto refuses = [&](std::string_view word, auto spoil) {
    DLManagedTensorVersioned spoilt = managed_;
    spoil(spoilt, spoilt.dl_tensor);
    deletions_ = 0;
    EXPECT_TRUE(throws<ExchangeError>([&] { from_dlpack(&spoilt); }, {word}));
    EXPECT_EQ(deletions_, 1) << word;
  };
  refuses("version 2", [](auto& managed, DLTensor&) { managed.version.major = 2; });
  refuses("-1 axes", [](auto&, DLTensor& tensor) { tensor.ndim = -1; });
  refuses("no shape", [](auto&, DLTensor& tensor) { tensor.shape = nullptr; });
  refuses("null pointer", [](auto&, DLTensor& tensor) { tensor.data = nullptr; });
  refuses("byte_offset", [](auto&, DLTensor& tensor) { tensor.byte_offset = ~0ULL; });
  refuses("no dtype", [](auto&, DLTensor& tensor) { tensor.dtype.bits = 33; });
  refuses("device (10, 0)", [](auto&, DLTensor& tensor) { tensor.device.device_type = kDLROCM; });
  refuses("negative", [](auto&, DLTensor& tensor) { tensor.shape[0] = -2; });
}

TEST_F(DLPack, OurOwnTensorComesBackWithItsStorage) {
  const Tensor tensor = allocate({4}, DType::from_name("int4"));
  const Tensor back = from_dlpack(to_dlpack(tensor));
  EXPECT_EQ(back.storage().get(), tensor.storage().get());
  EXPECT_EQ(back.dtype(), tensor.dtype());
  EXPECT_TRUE(throws<ExchangeError>([&] { to_legacy_dlpack(tensor); }, {"as packed"}));
}

}  // namespace
}  // namespace tensorbus::testing
