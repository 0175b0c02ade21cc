tensorbus_add_test(memory_test SOURCES pool_test.cpp USES kernels_simulated)
