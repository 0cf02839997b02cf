add_executable(on_time on_time.c)
target_link_libraries(on_time PRIVATE Leeway::leeway)
