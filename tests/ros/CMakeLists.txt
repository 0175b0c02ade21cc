add_executable(ros_transcode EXCLUDE_FROM_ALL transcode.cpp)
target_include_directories(ros_transcode PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(ros_transcode PRIVATE tensorbus_ros tensorbus)
add_dependencies(tests ros_transcode)
