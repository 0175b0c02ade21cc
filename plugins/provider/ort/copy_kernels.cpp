#include "ort/copy_kernels.hpp"

namespace tensorbus::provider {
namespace {

class CopyKernel : public OrtKernelImpl {
 public:
  explicit CopyKernel(const Transfer& transfer)
      : OrtKernelImpl{ORT_API_VERSION}, transfer_(transfer) {
    Release = [](OrtKernelImpl* base) noexcept { delete static_cast<CopyKernel*>(base); };
    Compute = [](OrtKernelImpl* base, OrtKernelContext* context) noexcept {
      const auto& self = *static_cast<CopyKernel*>(base);
      return self.transfer_.api().guard([&] { self.compute(context); });
    };
  }

 private:
  void compute(OrtKernelContext* context) const {
    const Api& api = transfer_.api();
    const auto* from = api.get<const OrtValue*>(api->KernelContext_GetInput, context, 0);
    const auto shape = shape_of(api, from);
    auto* to =
        api.get<OrtValue*>(api->KernelContext_GetOutput, context, 0, shape.data(), shape.size());
    transfer_.copy(from, to, api.get<Stream>(api->KernelContext_GetGPUComputeStream, context));
  }

  const Transfer& transfer_;
};

OrtStatus* create_kernel(void* state, const OrtKernelInfo*, OrtKernelImpl** kernel) {
  const auto& transfer = *static_cast<Transfer*>(state);
  return transfer.api().guard([&] { *kernel = new CopyKernel(transfer); });
}

}  // namespace

Api::Owned<OrtKernelRegistry> register_copy_kernels(Transfer& transfer) {
  const Api& api = transfer.api();
  const OrtEpApi& ep = *api.ep;
  auto registry =
      Api::own(api.get<OrtKernelRegistry*>(ep.CreateKernelRegistry), ep.ReleaseKernelRegistry);
  for (const bool uploads : {true, false}) {
    const auto owner = Api::own(api.get<OrtKernelDefBuilder*>(ep.CreateKernelDefBuilder),
                                ep.ReleaseKernelDefBuilder);
    OrtKernelDefBuilder* builder = owner.get();
    api.check(
        ep.KernelDefBuilder_SetOperatorType(builder, uploads ? "MemcpyFromHost" : "MemcpyToHost"));
    api.check(ep.KernelDefBuilder_SetDomain(builder, ""));
    api.check(ep.KernelDefBuilder_SetSinceVersion(builder, 1, 1));
    api.check(ep.KernelDefBuilder_SetExecutionProvider(builder, TENSORBUS_PROVIDER_NAME));
    api.check(uploads ? ep.KernelDefBuilder_SetInputMemType(builder, 0, OrtMemTypeCPUInput)
                      : ep.KernelDefBuilder_SetOutputMemType(builder, 0, OrtMemTypeCPUOutput));
    const auto definition =
        Api::own(api.get<OrtKernelDef*>(ep.KernelDefBuilder_Build, builder), ep.ReleaseKernelDef);
    api.check(
        ep.KernelRegistry_AddKernel(registry.get(), definition.get(), create_kernel, &transfer));
  }
  return registry;
}

}  // namespace tensorbus::provider
