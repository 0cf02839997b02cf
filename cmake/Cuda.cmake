# libleeway_cuda: the GPU backend. libleeway loads it when there is a driver, and otherwise never needs it.

set(CUDNN_ROOT "$ENV{CUDNN_ROOT}" CACHE PATH "A folder with cuDNN's include/ and lib/, if it is not with the toolkit")
set(LEEWAY_CUDA_ARCHITECTURES "" CACHE STRING "Such as 87;90. Default: the Jetsons' and the servers' that nvcc knows")
if(LEEWAY_CUDA)
    find_program(LEEWAY_NVCC nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin PATHS /usr/local/cuda)
endif()
if(NOT LEEWAY_CUDA OR NOT LEEWAY_NVCC)
    message(STATUS "Without the CUDA toolkit, there is no GPU backend")
    return()
endif()

get_filename_component(toolkit ${LEEWAY_NVCC} REALPATH)
get_filename_component(toolkit ${toolkit}/../.. ABSOLUTE)
find_path(LEEWAY_CUDA_INCLUDE cuda_runtime_api.h HINTS ${toolkit}/include /usr/local/cuda/include)
# Among Python's packages, cuBLAS lies beside cuDNN.
set(beside_cudnn ${CUDNN_ROOT}/../cu13 ${CUDNN_ROOT}/../cublas)
find_path(LEEWAY_CUBLAS_INCLUDE cublas_v2.h HINTS ${toolkit} /usr/local/cuda ${beside_cudnn} PATH_SUFFIXES include)
find_path(LEEWAY_CUDNN_INCLUDE cudnn.h HINTS ${CUDNN_ROOT}/include ${toolkit}/include /usr/local/cuda/include)
# Python's packages have only the numbered names.
set(places HINTS ${CUDNN_ROOT} ${toolkit} /usr/local/cuda ${beside_cudnn} PATH_SUFFIXES lib64 lib)
find_library(LEEWAY_CUDART NAMES cudart libcudart.so.13 libcudart.so.12 NAMES_PER_DIR ${places})
find_library(LEEWAY_CUBLAS NAMES cublas libcublas.so.13 libcublas.so.12 NAMES_PER_DIR ${places})
find_library(LEEWAY_CUDNN NAMES cudnn libcudnn.so.9 libcudnn.so.8 NAMES_PER_DIR ${places})
if(NOT LEEWAY_CUBLAS_INCLUDE OR NOT LEEWAY_CUDNN_INCLUDE OR NOT LEEWAY_CUDART OR NOT LEEWAY_CUBLAS OR NOT LEEWAY_CUDNN)
    message(STATUS "Without cuBLAS and cuDNN (see CUDNN_ROOT), there is no GPU backend")
    return()
endif()

set(architectures ${LEEWAY_CUDA_ARCHITECTURES})
if(NOT architectures)
    execute_process(COMMAND ${LEEWAY_NVCC} --help OUTPUT_VARIABLE known)
    foreach(architecture 53 62 72 75 80 87 90 110)
        if(known MATCHES "sm_${architecture}[^0-9]")
            list(APPEND architectures ${architecture})
        endif()
    endforeach()
endif()
list(GET architectures 0 oldest)
set(flags -O3 -std=c++14 -gencode arch=compute_${oldest},code=compute_${oldest} -Xptxas -warn-spills,-warn-lmem-usage
    -Xcompiler -fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra)
foreach(architecture ${architectures})
    list(APPEND flags -gencode arch=compute_${architecture},code=sm_${architecture})
endforeach()
if(LEEWAY_WERROR)
    list(APPEND flags -Werror all-warnings)
endif()
file(GLOB bodies CONFIGURE_DEPENDS tensor_ops/cuda/kernels/*.h)
add_custom_command(OUTPUT cuda_launch.o
    COMMAND ${LEEWAY_NVCC} ${flags} -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
            -c ${PROJECT_SOURCE_DIR}/tensor_ops/cuda/launch.cu -o cuda_launch.o
    DEPENDS tensor_ops/cuda/launch.cu tensor_ops/op.h tensor_ops/frame_sampling.h ${bodies})

# The tests link the same host code to a double of the libraries.
file(GLOB sources CONFIGURE_DEPENDS tensor_ops/cuda/*.c tensor_ops/ops/*.c)
add_library(leeway_cuda_host OBJECT ${sources} tensor_ops/backend.c tensor_ops/knobs.c tensor_ops/op.c tensor_ops/weights.c base/mapping.c base/file.c
            base/dtypes.c base/error.c base/memory.c base/tensor.c base/timing.c)
target_include_directories(leeway_cuda_host SYSTEM PUBLIC
    ${LEEWAY_CUDNN_INCLUDE} ${LEEWAY_CUBLAS_INCLUDE} ${LEEWAY_CUDA_INCLUDE})
target_link_libraries(leeway_cuda_host PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

add_library(leeway_cuda SHARED ${PROJECT_BINARY_DIR}/cuda_launch.o)
target_link_libraries(leeway_cuda PRIVATE leeway_cuda_host ${LEEWAY_CUDNN} ${LEEWAY_CUBLAS} ${LEEWAY_CUDART})
target_link_options(leeway_cuda PRIVATE -Wl,--no-undefined)
set_target_properties(leeway_cuda PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                      LINKER_LANGUAGE C INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS leeway_cuda COMPONENT cuda)
