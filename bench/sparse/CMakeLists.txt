# Spatter's own build has no -march. Either can be the faster, so the benchmark times both.
add_library(plain_loops MODULE EXCLUDE_FROM_ALL plain_loops.c)
target_compile_options(plain_loops PRIVATE -O3 -fopenmp-simd)
add_library(native_loops MODULE EXCLUDE_FROM_ALL plain_loops.c)
target_compile_options(native_loops PRIVATE -O3 -fopenmp-simd -march=native)
