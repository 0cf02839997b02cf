add_executable(on_time on_time.c)
target_link_libraries(on_time PRIVATE Leeway::leeway)

add_executable(denoise denoise.c)
target_link_libraries(denoise PRIVATE Leeway::leeway)

add_executable(edges edges.c)
target_link_libraries(edges PRIVATE Leeway::tensor_runtime m)
