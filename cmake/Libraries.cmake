# libleeway, shared and static, and what it depends on.

find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc)
find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
    message(FATAL_ERROR "protoc-c is missing; Debian and Ubuntu have it in protobuf-c-compiler")
endif()

set(LEEWAY_SCHEMA_DIR ${PROJECT_BINARY_DIR}/schema)
file(MAKE_DIRECTORY ${LEEWAY_SCHEMA_DIR})
add_custom_command(
    OUTPUT ${LEEWAY_SCHEMA_DIR}/onnx_subset.pb-c.c ${LEEWAY_SCHEMA_DIR}/onnx_subset.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${LEEWAY_SCHEMA_DIR} onnx_subset.proto
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/runtime/onnx
    DEPENDS ${PROJECT_SOURCE_DIR}/runtime/onnx/onnx_subset.proto)
add_custom_target(leeway_schema DEPENDS ${LEEWAY_SCHEMA_DIR}/onnx_subset.pb-c.c)
set_source_files_properties(${LEEWAY_SCHEMA_DIR}/onnx_subset.pb-c.c PROPERTIES COMPILE_OPTIONS -w)

leeway_folder(controller)
include(cmake/Boards.cmake)
leeway_folder(sched EXCLUDE "/dist/|/opencl/")
target_compile_definitions(leeway_sched PRIVATE LW_OPENCL_MODULE="libleeway_opencl.so.${PROJECT_VERSION_MAJOR}")
leeway_folder(runtime EXCLUDE "/hpvm/")
target_link_libraries(leeway_sched PRIVATE OpenMP::OpenMP_C PkgConfig::HWLOC)
target_sources(leeway_runtime PRIVATE ${LEEWAY_SCHEMA_DIR}/onnx_subset.pb-c.c)
add_dependencies(leeway_runtime leeway_schema)
target_include_directories(leeway_runtime SYSTEM PRIVATE ${LEEWAY_SCHEMA_DIR})
target_compile_definitions(leeway_runtime PRIVATE LW_VERSION="${PROJECT_VERSION}"
    LW_MPI_MODULE="libleeway_mpi.so.${PROJECT_VERSION_MAJOR}" LW_CUDA_MODULE="libleeway_cuda.so.${PROJECT_VERSION_MAJOR}")
target_link_libraries(leeway_runtime PRIVATE PkgConfig::PROTOBUF_C PkgConfig::JANSSON ZLIB::ZLIB)

set(objects $<TARGET_OBJECTS:leeway_base> $<TARGET_OBJECTS:leeway_tensor_ops> $<TARGET_OBJECTS:leeway_sched>
    $<TARGET_OBJECTS:leeway_controller> $<TARGET_OBJECTS:leeway_runtime>)
set(dependencies OpenMP::OpenMP_C PkgConfig::PROTOBUF_C PkgConfig::JANSSON ZLIB::ZLIB PkgConfig::HWLOC Threads::Threads
    ${CMAKE_DL_LIBS} m)

# For our own programs and tests, which also call what is hidden. It is not installed.
add_library(leeway_internal STATIC ${objects})
target_link_libraries(leeway_internal PRIVATE ${dependencies})

add_library(leeway_shared SHARED ${objects})
target_link_libraries(leeway_shared PRIVATE ${dependencies})
set_target_properties(leeway_shared PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} EXPORT_NAME leeway)
add_library(Leeway::leeway ALIAS leeway_shared)

# An archive shows every symbol that its members share. So this one has a single member, in which the
# hidden ones are local.
add_custom_command(OUTPUT leeway.o
    COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:leeway_internal> -o leeway.o
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden leeway.o
    DEPENDS leeway_internal)
add_library(leeway_static STATIC ${PROJECT_BINARY_DIR}/leeway.o)
# By plain names, so that a client needs no imported targets.
target_link_libraries(leeway_static INTERFACE "$<BUILD_INTERFACE:${dependencies}>"
    "$<INSTALL_INTERFACE:hwloc;protobuf-c;jansson;z;m;dl;-pthread;${OpenMP_C_FLAGS}>")
set_target_properties(leeway_static PROPERTIES LINKER_LANGUAGE C EXPORT_NAME static)
add_library(Leeway::static ALIAS leeway_static)

foreach(target leeway_shared leeway_static)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME leeway)
    target_include_directories(${target} INTERFACE
        $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
