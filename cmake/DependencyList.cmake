# Every C++ dependency.
#
#   HEADER    a file by which it is recognised, and HOLDS, a pattern that a new enough one matches
#   LIBRARY   its library, unless it is all headers
#   CONDA     its packages on conda-forge, and KEEP, the folders of those which are needed
#   ARCHIVE   its maker's release, with its SHA256
#   BUILD     the folder of that release's CMake project, its OPTIONS, and a dependency that it NEEDS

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

tensorbus_declare(tomlplusplus
  HEADER toml++/toml.h HOLDS "impl/parse_result"
  CONDA tomlplusplus=3.3.0 KEEP include/toml++
  ARCHIVE https://github.com/marzer/tomlplusplus/archive/refs/tags/v3.3.0.tar.gz
  SHA256 fc1a5eb410f3c67e90e5ad1264a1386d020067cfb01b633cc8c0441789aa6cf2)

tensorbus_declare(zlib
  HEADER zlib.h HOLDS "crc32_z" LIBRARY z
  CONDA zlib=1.3.2 libzlib=1.3.2 KEEP include lib
  ARCHIVE https://zlib.net/fossils/zlib-1.3.2.tar.gz
  SHA256 bb329a0a2cd0274d05519d61c667c062e06990d72e125ee2dfa8de64f0119d16
  BUILD . OPTIONS -DZLIB_BUILD_TESTING=OFF)

tensorbus_declare(zstd
  HEADER zstd.h HOLDS "ZSTD_compressStream2" LIBRARY zstd
  CONDA zstd=1.5.7 KEEP include lib
  ARCHIVE https://github.com/facebook/zstd/archive/v1.5.7.tar.gz
  SHA256 37d7284556b20954e56e1ca85b80226768902e2edabd3b649e9e72c0c9012ee3
  BUILD build/cmake OPTIONS -DZSTD_BUILD_PROGRAMS=OFF -DZSTD_BUILD_STATIC=OFF)

tensorbus_declare(lz4
  HEADER lz4frame.h HOLDS "LZ4F_resetDecompressionContext" LIBRARY lz4
  CONDA lz4-c=1.10.0 KEEP include lib
  ARCHIVE https://github.com/lz4/lz4/archive/v1.10.0.tar.gz
  SHA256 537512904744b35e232912055ccf8ec66d768639ff3abe5788d90d792ec5f48b
  BUILD build/cmake OPTIONS -DLZ4_BUILD_CLI=OFF)

tensorbus_declare(jpeg
  HEADER jpeglib.h HOLDS "JCS_EXT_RGB" LIBRARY jpeg
  CONDA libjpeg-turbo=3.2.0 KEEP include lib
  ARCHIVE https://github.com/libjpeg-turbo/libjpeg-turbo/archive/3.2.0.tar.gz
  SHA256 980dd81f425082aa6d7c9e47fef27554ce7a9ffc8e2f6e863b97d263c5c50858
  BUILD . OPTIONS -DENABLE_STATIC=OFF -DWITH_TURBOJPEG=OFF -DWITH_TOOLS=OFF -DWITH_TESTS=OFF)

tensorbus_declare(png
  HEADER png.h HOLDS "png_get_eXIf_1" LIBRARY png16
  CONDA libpng=1.6.59 KEEP include lib
  ARCHIVE https://downloads.sourceforge.net/project/libpng/libpng16/1.6.59/libpng-1.6.59.tar.gz
  SHA256 86a3e4b501f7f50e392c4e456ea158893e9a595b1c63eb88c7bb9f6cf8772dad
  BUILD . OPTIONS -DPNG_STATIC=OFF -DPNG_TESTS=OFF -DPNG_TOOLS=OFF NEEDS zlib)

tensorbus_declare(gtest
  HEADER gtest/gtest.h HOLDS "define GTEST_SKIP" LIBRARY gtest_main
  CONDA gtest=1.18.0 KEEP include lib
  ARCHIVE https://github.com/google/googletest/archive/refs/tags/v1.18.0.tar.gz
  SHA256 6e3191c1455468b3fc35a417fb565c1c5071aee1b7e7f85e30cf48a98d37d8b5)
