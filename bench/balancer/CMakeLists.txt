add_executable(balancer-benchmark EXCLUDE_FROM_ALL main.c)
target_link_libraries(balancer-benchmark PRIVATE Leeway::leeway)
