# The leeway command. Only the command links the picture libraries.

find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)
leeway_folder(cli)
file(RELATIVE_PATH to_packages ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH to_data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/leeway)
target_compile_definitions(leeway_cli PRIVATE LW_PACKAGE_FOLDER_FROM_COMMAND="${to_packages}"
    LW_DATA_FOLDER_FROM_COMMAND="${to_data}")
target_link_libraries(leeway_cli PUBLIC PkgConfig::JANSSON JPEG::JPEG PNG::PNG PkgConfig::EXIF Threads::Threads)
add_executable(leeway)
target_link_libraries(leeway PRIVATE leeway_cli leeway_internal)
add_executable(Leeway::command ALIAS leeway)
set_target_properties(leeway PROPERTIES EXPORT_NAME command)

# The demo's files, as they are installed.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
foreach(folder configs examples profiles)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/${folder} SYMBOLIC)
endforeach()

if(NOT CMAKE_CROSSCOMPILING AND NOT LEEWAY_SANITIZE AND NOT SKBUILD) # the man page is made by running the command
    add_custom_command(OUTPUT leeway.1
        COMMAND ${PROJECT_SOURCE_DIR}/scripts/man-page $<TARGET_FILE:leeway> >leeway.1
        DEPENDS leeway scripts/man-page docs/command.md)
    add_custom_target(leeway_man_page ALL DEPENDS leeway.1)
    install(FILES ${PROJECT_BINARY_DIR}/leeway.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
