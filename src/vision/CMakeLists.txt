tensorbus_add_part(vision
  SOURCES
    classify.cpp classify_host.cpp detect.cpp detect_host.cpp frame.cpp geometry.cpp names.cpp
    operands.cpp preprocess.cpp preprocess_host.cpp rows_avx2.cpp rows_portable.cpp
    sample_avx2.cpp
  USES tensorbus_memory)
# These loops are written for the vectoriser, which GCC holds back at lower levels, and wherever a
# comparison might trap.
if(NOT TENSORBUS_SANITIZE)
  set_source_files_properties(classify_host.cpp rows_avx2.cpp rows_portable.cpp sample_avx2.cpp
    PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
endif()
