find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(test_support STATIC support/support.c $<TARGET_OBJECTS:leeway_base>)
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA ${CMAKE_DL_LIBS} m)
target_compile_definitions(test_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_library(test_allocations STATIC support/allocations.c)
target_link_libraries(test_allocations PUBLIC test_support
    -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup,--wrap=posix_memalign)

# Builds <folder>/<name>.c, linked with the remaining arguments, as the test <folder>/<name>.
function(leeway_test folder name)
    add_executable(test_${name} ${folder}/${name}.c)
    target_link_libraries(test_${name} PRIVATE ${ARGN} test_support)
    add_test(NAME ${folder}/${name} COMMAND test_${name})
    set_tests_properties(${folder}/${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_library(kernel_harness STATIC kernels/harness.c kernels/integer_reference.c kernels/odd_microkernels.c
            kernels/on_cpu.c $<TARGET_OBJECTS:leeway_tensor_ops>)
target_link_libraries(kernel_harness PUBLIC test_support)

# With SIMDe, the AVX-512 source is tested on any x86 CPU.
find_path(SIMDE_INCLUDE_DIR simde/x86/avx512.h)
if(SIMDE_INCLUDE_DIR AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    foreach(vnni 0 1)
        add_library(emulated_avx512_${vnni} OBJECT kernels/emulated_avx512.c)
        target_compile_definitions(emulated_avx512_${vnni} PRIVATE LW_VNNI=${vnni} LW_COMPACT_KERNELS)
        target_compile_options(emulated_avx512_${vnni} PRIVATE -O1 -w -Wno-psabi -fno-sanitize=undefined)
        target_sources(kernel_harness PRIVATE $<TARGET_OBJECTS:emulated_avx512_${vnni}>)
    endforeach()
    target_compile_definitions(kernel_harness PRIVATE EMULATES_AVX512)
endif()

foreach(name convolutions integers levels microkernels other_ops typed_ops hpvm_golden promise algebra sparse frames
        transformers)
    leeway_test(kernels ${name} kernel_harness)
endforeach()

if(LEEWAY_KERNELS_ONLY)
    return()
endif()

foreach(name allotment sections config_files clock_traces control_loop deadline_policy hpvm_policies)
    leeway_test(controller ${name} leeway_internal)
endforeach()
leeway_test(controller platform leeway_internal -Wl,--wrap=write)
leeway_test(controller against_oracle controller_worlds)
add_library(fake_nvml SHARED controller/fake_nvml.c)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_nvml)
foreach(name teams scheduling trees regions balancer)
    leeway_test(sched ${name} leeway_internal Threads::Threads)
endforeach()
leeway_test(sched layouts leeway_layout)
if(TARGET leeway_opencl)
    leeway_test(sched opencl leeway_shared)
    add_dependencies(test_opencl leeway_opencl)
    add_test(NAME sched/denoise_example COMMAND sh -c "head -c 9216000 /dev/zero | \"$0\" \"$1\""
             $<TARGET_FILE:denoise> ${PROJECT_SOURCE_DIR}/examples/fashion/model.onnx)
    set_tests_properties(sched/denoise_example PROPERTIES PASS_REGULAR_EXPRESSION "frame 9: class [0-9].* accelerator0 ")
    # PoCL's compiler keeps memory to the end, which is no leak of ours.
    set_property(TEST sched/opencl sched/denoise_example APPEND PROPERTY ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endif()

if(TARGET leeway_mpi)
    # Open MPI keeps memory to the end, which is no leak of ours.
    set(mpirun env ASAN_OPTIONS=detect_leaks=0 ${MPIEXEC_EXECUTABLE} --oversubscribe --allow-run-as-root
        --mca mpi_yield_when_idle 1 --mca odls_base_sigkill_timeout 0)
    add_executable(test_distributed sched/distributed.c)
    target_link_libraries(test_distributed PRIVATE leeway_mpi MPI::MPI_C test_support)
    foreach(ranks RANGE 1 6)
        add_test(NAME sched/distributed_${ranks} COMMAND ${mpirun} -n ${ranks} $<TARGET_FILE:test_distributed>)
        set_tests_properties(sched/distributed_${ranks} PROPERTIES RUN_SERIAL TRUE)
    endforeach()
    add_executable(test_spatter_parts cli/spatter_parts.c ../cli/spatter/ranks.c ../cli/spatter/validate.c
                   ../cli/spatter/buffers.c)
    target_link_libraries(test_spatter_parts PRIVATE leeway_internal test_support)
    # Beside libleeway_mpi, which it loads.
    set_target_properties(test_spatter_parts PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
    add_test(NAME cli/spatter_parts COMMAND ${mpirun} -n 2 $<TARGET_FILE:test_spatter_parts>)
    list(JOIN mpirun " " mpirun)
endif()
leeway_test(runtime datasets leeway_internal)
leeway_test(runtime trained_models leeway_internal)
leeway_test(runtime graphs leeway_internal)
leeway_test(runtime tuning leeway_internal)
leeway_test(runtime applications leeway_internal Threads::Threads)
leeway_test(runtime sessions leeway_internal test_allocations)
leeway_test(runtime onnx_conformance leeway_internal PkgConfig::PROTOBUF_C)
target_include_directories(test_onnx_conformance SYSTEM PRIVATE ${LEEWAY_SCHEMA_DIR})

foreach(name raw_client helpers hooks images published_configs)
    leeway_test(hpvm ${name} tensor_runtime leeway_internal)
endforeach()
if(KISSFFT_FOUND)
    target_compile_definitions(test_images PRIVATE LW_HAS_KISSFFT)
endif()

add_test(NAME hpvm/edges_example COMMAND edges ${PROJECT_SOURCE_DIR}/configs/edges.txt)
set_tests_properties(hpvm/edges_example PROPERTIES PASS_REGULAR_EXPRESSION "rows_2 [^\n]* 33\\.[0-9]+ +0\\.99")

add_test(NAME layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_includes WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
if(NOT LEEWAY_SANITIZE)
    add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_install ${PROJECT_BINARY_DIR}
             WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

# These drive the command and the binding, and compare their results with ONNX Runtime's. The Python of
# LEEWAY_PYTHON must have tests/python/requirements.txt.
set(pytest ${Python_EXECUTABLE} -m pytest -q -rs --tb=short -p no:cacheprovider)
set(python_settings LEEWAY_COMMAND=$<TARGET_FILE:leeway> LEEWAY_SANITIZED=$<BOOL:${LEEWAY_SANITIZE}>
    PYTHONPATH=${PROJECT_BINARY_DIR}/python LEEWAY_MPIRUN=${mpirun} LEEWAY_FAKE_NVML=$<TARGET_FILE_DIR:fake_nvml>)
set(python_tests tune splits sensors sweep command import operators variants spatter pictures labels unattended
    limits outputs ties stored_files batching types composites subgraphs data_dependent quantised transformers)
if(NOT LEEWAY_SANITIZE) # an emitted program, and Python itself, would have to be built with them too
    list(APPEND python_tests measures handovers siblings video emit binding node_cases drop_in released_api names
         precision large_files)
endif()
foreach(name ${python_tests})
    add_test(NAME python/${name} COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR}/python/test_${name}.py)
    # The slow ones start first.
    set_tests_properties(python/${name} PROPERTIES ENVIRONMENT "${python_settings}" COST 1)
    if(NOT LEEWAY_PYTHON)
        set_tests_properties(python/${name} PROPERTIES DISABLED TRUE)
    endif()
endforeach()

# All of the above are about the CPU, also on a machine that has a GPU.
get_directory_property(cpu_tests TESTS)
set_property(TEST ${cpu_tests} APPEND PROPERTY ENVIRONMENT LEEWAY_DEVICE=cpu)
add_subdirectory(fuzz)
if(TARGET leeway_cuda)
    add_subdirectory(cuda)
endif()
