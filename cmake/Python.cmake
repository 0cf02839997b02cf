# The Python package: in python/leeway of the build folder, and in a wheel.

if(LEEWAY_PYTHON_HEADERS) # those of another architecture, of Python 3.11 or later
    set(Python_INCLUDE_DIRS ${LEEWAY_PYTHON_HEADERS})
elseif(CMAKE_VERSION VERSION_LESS 3.18)
    find_package(Python 3.8 REQUIRED COMPONENTS Interpreter Development)
else()
    find_package(Python 3.8 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
set(package ${PROJECT_BINARY_DIR}/python/leeway)
file(GLOB sources CONFIGURE_DEPENDS python/core/*.c)
add_library(leeway_python MODULE ${sources})
target_include_directories(leeway_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
if(LEEWAY_PYTHON_HEADERS OR Python_VERSION VERSION_GREATER_EQUAL 3.11) # the first whose stable ABI has buffers
    target_compile_definitions(leeway_python PRIVATE Py_LIMITED_API=0x030B0000)
endif()
target_link_libraries(leeway_python PRIVATE leeway_internal)
target_link_options(leeway_python PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(leeway_python PROPERTIES PREFIX "" OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
    install(TARGETS leeway_python leeway DESTINATION leeway COMPONENT python)
    install(DIRECTORY configs profiles DESTINATION leeway/share COMPONENT python)
    install(DIRECTORY examples/fashion DESTINATION leeway/share/examples COMPONENT python
            PATTERN "*.py" EXCLUDE PATTERN tune EXCLUDE)
    if(LEEWAY_BUNDLED_LICENCES)
        install(DIRECTORY ${LEEWAY_BUNDLED_LICENCES}/ DESTINATION leeway/share/licences COMPONENT python)
    endif()
    if(TARGET leeway_cuda) # a wheel has no links
        add_dependencies(leeway_python leeway_cuda)
        install(PROGRAMS $<TARGET_FILE:leeway_cuda> DESTINATION leeway RENAME libleeway_cuda.so.${PROJECT_VERSION_MAJOR}
                COMPONENT python)
    endif()
    return()
endif()

file(GLOB modules CONFIGURE_DEPENDS python/leeway/*.py)
set(built leeway share libleeway_cuda.so.${PROJECT_VERSION_MAJOR})
list(TRANSFORM built PREPEND ${PROJECT_BINARY_DIR}/)
file(MAKE_DIRECTORY ${package})
foreach(path ${modules} ${built})
    get_filename_component(name ${path} NAME)
    file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()
