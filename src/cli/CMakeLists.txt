tensorbus_require(cli11)
tensorbus_require(jpeg)
tensorbus_require(nlohmann_json)
tensorbus_require(png)
tensorbus_require(tomlplusplus)

add_executable(tensorbus_cli
  cli11.cpp doctor.cpp echo.cpp interrupt.cpp list.cpp main.cpp npy_header.cpp npy.cpp options.cpp
  output.cpp pub.cpp run.cpp saver.cpp top.cpp values.cpp)
target_sources(tensorbus_cli PRIVATE image.cpp image_jpeg.cpp image_png.cpp tensor_file.cpp)
target_link_libraries(tensorbus_cli PRIVATE deps::jpeg deps::png)
target_sources(tensorbus_cli PRIVATE
  play.cpp play_bag.cpp play_compressed.cpp play_pace.cpp play_routes.cpp record.cpp
  record_intake.cpp
  reminder.cpp)
target_link_libraries(tensorbus_cli PRIVATE tensorbus_recording)
# The library does not export its test for UTF-8.
target_sources(tensorbus_cli PRIVATE ../bus/names.cpp)
target_sources(tensorbus_cli PRIVATE run_file.cpp run_stage.cpp run_summary.cpp)
target_link_libraries(tensorbus_cli PRIVATE deps::tomlplusplus)
target_sources(tensorbus_cli PRIVATE inspect.cpp)
set_target_properties(tensorbus_cli PROPERTIES OUTPUT_NAME tensorbus)
target_include_directories(tensorbus_cli PRIVATE ${PROJECT_SOURCE_DIR}/src)
# CLI11's functions are compiled once, in cli11.cpp. The library does all that must be fast.
target_compile_options(tensorbus_cli PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_definitions(tensorbus_cli PRIVATE CLI11_COMPILE)
set_source_files_properties(cli11.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(tensorbus_cli
  PRIVATE tensorbus deps::cli11 deps::nlohmann_json Threads::Threads)
install(TARGETS tensorbus_cli RUNTIME DESTINATION bin)

target_sources(tensorbus_cli PRIVATE bridge.cpp bridge_module.cpp)
target_link_libraries(tensorbus_cli PRIVATE ${CMAKE_DL_LIBS})
