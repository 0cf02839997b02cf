# libleeway_opencl: the balancer's OpenCL devices. libleeway loads it for a tree that asks for them.

if(LEEWAY_OPENCL)
    find_package(OpenCL 1.2)
endif()
if(NOT OpenCL_FOUND)
    message(STATUS "Without OpenCL's headers and loader, the balancer has no OpenCL devices")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS sched/opencl/*.c)
add_library(leeway_opencl SHARED ${sources} base/error.c base/memory.c)
target_link_libraries(leeway_opencl PRIVATE OpenCL::OpenCL)
target_link_options(leeway_opencl PRIVATE -Wl,--no-undefined)
set_target_properties(leeway_opencl PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
install(TARGETS leeway_opencl COMPONENT opencl)
