# The CPU kernels are compiled once for each instruction set that the compiler can generate.
# Only those files get its flags, so the library starts on any CPU of the architecture.

include(CheckCCompilerFlag)

# Compiles isa/<file>.c, with the remaining arguments as flags, into `target`.
function(leeway_add_instruction_set target name file)
    string(TOUPPER ${name} upper)
    list(JOIN ARGN " " flags)
    if(flags)
        check_c_compiler_flag(${flags} LEEWAY_COMPILES_${upper})
        if(NOT LEEWAY_COMPILES_${upper})
            return()
        endif()
    endif()
    # Flags belong to a source file, so each variant needs a file of its own.
    set(source ${PROJECT_BINARY_DIR}/isa/${name}.c)
    file(GENERATE OUTPUT ${source} CONTENT "#include \"tensor_ops/cpu/isa/${file}.c\" // NOLINT\n")
    # The loops are vectorised and unrolled by hand; more optimisation only spills registers.
    # GCC 7 has no pragma for unrolling, and does it only at -O3.
    set(level -O2)
    if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 8)
        set(level -O3)
    endif()
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${level};${ARGN}")
    target_sources(${target} PRIVATE ${source})
    set_property(SOURCE ${PROJECT_SOURCE_DIR}/tensor_ops/cpu/isa.c APPEND PROPERTY COMPILE_DEFINITIONS LW_HAS_${upper})
endfunction()

function(leeway_add_instruction_sets target)
    if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
        # Haswell has AVX2 but not PREFETCHW, which it ignores.
        set(avx2 -mavx2 -mfma -mprfchw)
        set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
        leeway_add_instruction_set(${target} avx2 avx2 ${avx2})
        leeway_add_instruction_set(${target} avx512 avx512 ${avx512})
        leeway_add_instruction_set(${target} avx512_vnni avx512 ${avx512} -mavx512vnni -DLW_VNNI=1)
    elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
        leeway_add_instruction_set(${target} neon neon)
        leeway_add_instruction_set(${target} neon_fp16 neon -march=armv8.2-a+fp16 -DLW_HALF=1)
        leeway_add_instruction_set(${target} neon_dot neon -march=armv8.2-a+fp16+dotprod -DLW_HALF=1 -DLW_DOT=1)
    endif()
    leeway_add_instruction_set(${target} portable portable)
endfunction()
