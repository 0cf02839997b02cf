cmake_minimum_required(VERSION 3.16)
project(Leeway VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Runs convolutional networks against a deadline")

option(LEEWAY_TESTS "Build the tests, which need cmocka" OFF)
option(LEEWAY_WERROR "Treat warnings as errors" OFF)
option(LEEWAY_SANITIZE "Build with ASan and UBSan" OFF)
option(LEEWAY_KERNELS_ONLY "Build only what needs no other library, for cross-compiled kernel tests" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/InstructionSets.cmake)

leeway_folder(base)
leeway_folder(tensor_ops EXCLUDE "/cpu/isa/|/image/")
leeway_add_instruction_sets(leeway_tensor_ops)

if(NOT LEEWAY_KERNELS_ONLY)
    include(cmake/Libraries.cmake)
    include(cmake/TensorRuntime.cmake)
    leeway_folder(cli)
    file(RELATIVE_PATH to_packages ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
    target_compile_definitions(leeway_cli PRIVATE LW_PACKAGE_FOLDER_FROM_COMMAND="${to_packages}")
    add_executable(leeway $<TARGET_OBJECTS:leeway_cli>)
    target_link_libraries(leeway_cli PRIVATE PkgConfig::JANSSON)
    target_link_libraries(leeway PRIVATE leeway_static PkgConfig::JANSSON)
    add_subdirectory(examples)
    include(cmake/Install.cmake)
endif()

if(LEEWAY_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
