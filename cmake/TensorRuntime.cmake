# libtensor_runtime, which stands in for HPVM's, under all the names that its programs link.

pkg_check_modules(KISSFFT IMPORTED_TARGET kissfft-float)
file(GLOB sources CONFIGURE_DEPENDS runtime/hpvm/*.c tensor_ops/image/*.c)
add_library(tensor_runtime SHARED ${sources})
target_link_libraries(tensor_runtime PRIVATE leeway_internal m)
# It exports HPVM's calls alone, and a client's own helper of the same name does not replace one.
target_link_options(tensor_runtime PRIVATE -Wl,--exclude-libs,ALL -Wl,-Bsymbolic-functions)
target_include_directories(tensor_runtime INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/hpvm> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/hpvm>)
add_library(Leeway::tensor_runtime ALIAS tensor_runtime)
if(KISSFFT_FOUND)
    target_compile_definitions(tensor_runtime PRIVATE LW_HAS_KISSFFT)
    target_link_libraries(tensor_runtime PRIVATE PkgConfig::KISSFFT)
else()
    message(STATUS "Without libkissfft-dev, the HPVM layer has no fft op")
endif()

# Links, so that a program which names several of them still loads one library, with one state.
foreach(name tensor_runtime_online gpu_profiler soc_simulator)
    file(CREATE_LINK libtensor_runtime.so ${PROJECT_BINARY_DIR}/lib${name}.so SYMBOLIC)
    install(FILES ${PROJECT_BINARY_DIR}/lib${name}.so DESTINATION ${CMAKE_INSTALL_LIBDIR})
endforeach()

# HPVM's compiler takes the calls' types from this file.
set(headers tensor_cpu_runtime.h img_tensor_runtime.h)
list(TRANSFORM headers PREPEND ${PROJECT_SOURCE_DIR}/include/hpvm/)
file(GLOB all_headers include/hpvm/*.h)
add_custom_command(OUTPUT tensor_runtime.ll VERBATIM
    COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER} "-DHEADERS=${headers}" -DOUTPUT=tensor_runtime.ll
            -P ${PROJECT_SOURCE_DIR}/cmake/LlvmDeclarations.cmake
    DEPENDS cmake/LlvmDeclarations.cmake ${all_headers})
add_custom_target(tensor_runtime_ll ALL DEPENDS tensor_runtime.ll)
install(FILES ${PROJECT_BINARY_DIR}/tensor_runtime.ll DESTINATION ${CMAKE_INSTALL_LIBDIR})

set(pc_includes ${PROJECT_SOURCE_DIR}/include)
set(pc_libraries ${PROJECT_BINARY_DIR})
configure_file(cmake/tensor_runtime.pc.in tensor_runtime-uninstalled.pc @ONLY)
file(RELATIVE_PATH to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_includes "\${pcfiledir}/${to_includes}")
set(pc_libraries "\${pcfiledir}/..")
configure_file(cmake/tensor_runtime.pc.in installed/tensor_runtime.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/installed/tensor_runtime.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
