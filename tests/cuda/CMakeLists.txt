# The CUDA backend's host code and kernel bodies, on a double of NVIDIA's libraries. A program that
# has this library linked or preloaded takes it for libleeway_cuda.
file(GLOB sources CONFIGURE_DEPENDS double/*.c)
add_library(emulated_cuda SHARED ${sources})
target_link_libraries(emulated_cuda PRIVATE leeway_cuda_host)
target_compile_options(emulated_cuda PRIVATE -fopenmp-simd)
# It is the driver too, and tests call it as applications do.
set_target_properties(emulated_cuda PROPERTIES C_VISIBILITY_PRESET default NO_SONAME ON)
target_link_options(emulated_cuda PRIVATE -Wl,--no-undefined -Wl,-Bsymbolic -Wl,-soname,libcuda.so.1)

add_library(cuda_harness STATIC on_gpu.c ../kernels/harness.c ../kernels/integer_reference.c
            $<TARGET_OBJECTS:leeway_tensor_ops>)
target_link_libraries(cuda_harness PUBLIC test_support)
foreach(name convolutions other_ops hpvm_golden)
    add_executable(test_cuda_${name} ../kernels/${name}.c)
    target_link_libraries(test_cuda_${name} PRIVATE cuda_harness)
endforeach()
add_executable(test_cuda_memory_kinds memory_kinds.c)
target_link_libraries(test_cuda_memory_kinds PRIVATE leeway_internal test_support)

# Each test runs emulated, and on a real GPU. Without one the latter is skipped.
set(module_for_emulated_cuda $<TARGET_FILE:emulated_cuda>)
set(module_for_gpu $<TARGET_FILE:leeway_cuda>)
set(start_for_gpu ${CMAKE_CURRENT_SOURCE_DIR}/if_gpu $<TARGET_FILE:leeway>)
foreach(place emulated_cuda gpu)
    foreach(name cuda_convolutions cuda_other_ops cuda_hpvm_golden cuda_memory_kinds onnx_conformance raw_client
                 hooks images published_configs)
        string(REPLACE cuda_ "" title ${name})
        add_test(NAME ${place}/${title}
                 COMMAND ${start_for_${place}} env LD_PRELOAD=${module_for_${place}} $<TARGET_FILE:test_${name}>)
    endforeach()
    if(LEEWAY_PYTHON)
        add_test(NAME ${place}/command COMMAND ${start_for_${place}} env ${python_settings}
                 LEEWAY_GPU_MODULE=${module_for_${place}} ${pytest} ${PROJECT_SOURCE_DIR}/tests/python/test_gpu.py)
    endif()
    if(LEEWAY_PYTHON AND NOT LEEWAY_SANITIZE)
        add_test(NAME ${place}/arrays COMMAND ${start_for_${place}} env ${python_settings}
                 LEEWAY_GPU_MODULE=${module_for_${place}} LD_PRELOAD=${module_for_${place}}
                 ${pytest} ${PROJECT_SOURCE_DIR}/tests/python/test_gpu_arrays.py)
    endif()
endforeach()
# By default it is an Orin. A server has other unified memory, and a Nano other convolutions.
foreach(pair "memory_kinds;90" "convolutions;53")
    list(GET pair 0 name)
    list(GET pair 1 capability)
    add_test(NAME emulated_cuda/${name}_${capability} COMMAND env LD_PRELOAD=${module_for_emulated_cuda}
             DOUBLE_CAPABILITY=${capability} $<TARGET_FILE:test_cuda_${name}>)
endforeach()
get_directory_property(gpu_tests TESTS)
set_tests_properties(${gpu_tests} PROPERTIES SKIP_RETURN_CODE 77
                     ENVIRONMENT "LEEWAY_DEVICE=cuda;ASAN_OPTIONS=verify_asan_link_order=0")
