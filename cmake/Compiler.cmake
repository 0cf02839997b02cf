# How all of Leeway's own code is compiled.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla)
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 8)
    add_compile_options(-Wno-missing-field-initializers -Wno-sign-conversion) # it gives these falsely
endif()
# Kernels say where they fuse, so that every compiler rounds alike.
add_compile_options(-ffp-contract=off -fno-math-errno)

if(LEEWAY_TESTS) # keep the asserts, also in an optimised build
    add_compile_options(-UNDEBUG)
endif()

if(LEEWAY_WERROR)
    add_compile_options(-Werror)
endif()

if(LEEWAY_SANITIZE)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
    add_link_options(-fsanitize=address,undefined)
    # Unrolled and instrumented, the kernels would take many minutes to compile.
    add_compile_definitions(LW_COMPACT_KERNELS LW_SANITIZED)
endif()

if(LEEWAY_FUZZ)
    # Clang would report NULL + 0, which is how a loop over an empty array starts.
    add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow)
    add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
endif()

# The object library leeway_<folder>, from all the C files under a top-level folder.
function(leeway_folder folder)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "")
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/${folder}/*.c)
    if(arg_EXCLUDE)
        list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
    endif()
    add_library(leeway_${folder} OBJECT ${sources})
endfunction()
