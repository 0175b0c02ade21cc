# Every C++ dependency.
#
#   HEADER    a file by which it is recognised, and HOLDS, a pattern that a new enough one matches
#   LIBRARY   a library that an installed copy must have too
#   CONDA     its package on conda-forge, and KEEP, the folders of that package which are needed
#   ARCHIVE   its maker's release, with its SHA256

tensorbus_declare(dlpack
  HEADER dlpack/dlpack.h HOLDS "struct DLPackExchangeAPIHeader"
  CONDA dlpack=1.3 KEEP include
  ARCHIVE https://github.com/dmlc/dlpack/archive/v1.3.tar.gz
  SHA256 f3d567f885f6c142183afc91a58873b31d0e0b36faa2e45c232b98c74596404f)

# Headers only: the library is loaded at run time, and newer ones serve this version of the API.
tensorbus_declare(onnxruntime
  HEADER onnxruntime_c_api.h HOLDS "define ORT_API_VERSION 26"
  SUFFIXES onnxruntime onnxruntime/core/session
  CONDA onnxruntime-cpp=1.26.0 KEEP include/onnxruntime/core/session
  ARCHIVE https://github.com/microsoft/onnxruntime/archive/refs/tags/v1.26.0.tar.gz
  SHA256 2a90eb9a306c1eeb29213f5b165a55008ac5cb7d27e0935c4458c51a49ef091d)

tensorbus_declare(cli11
  HEADER CLI/Version.hpp HOLDS "define CLI11_VERSION .2[.]([4-9]|[1-9][0-9])"
  CONDA cli11=2.7.2 KEEP include
  ARCHIVE https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
  SHA256 46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)

tensorbus_declare(nlohmann_json
  HEADER nlohmann/json.hpp HOLDS "version 3[.]1[1-9]"
  CONDA nlohmann_json=3.12.0 KEEP include/nlohmann
  ARCHIVE https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
  SHA256 4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187)

tensorbus_declare(gtest
  HEADER gtest/gtest.h HOLDS "define GTEST_SKIP" LIBRARY gtest_main
  CONDA gtest=1.18.0 KEEP include lib
  ARCHIVE https://github.com/google/googletest/archive/refs/tags/v1.18.0.tar.gz
  SHA256 6e3191c1455468b3fc35a417fb565c1c5071aee1b7e7f85e30cf48a98d37d8b5)
