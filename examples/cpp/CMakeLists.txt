# A project of its own. Configure it with the prefixes of tensorbus and of your ONNX Runtime:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH="TENSORBUS_PREFIX;ONNXRUNTIME_PREFIX"

cmake_minimum_required(VERSION 3.25)
project(tensorbus_examples LANGUAGES CXX)

find_package(tensorbus REQUIRED COMPONENTS ort)

add_executable(model_node model_node.cpp)
target_link_libraries(model_node PRIVATE tensorbus::tensorbus)

add_executable(own_session own_session.cpp)
target_link_libraries(own_session PRIVATE tensorbus::ort)
