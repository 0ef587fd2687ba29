# What `cmake --install` puts under the prefix. No file names the prefix, so the tree can be moved.
include(GNUInstallDirs)
set(data ${CMAKE_INSTALL_DATADIR})

install(TARGETS postern postern-guest)

# The binary writes its own pages, so they have the commands and flags that it has.
set(manual ${PROJECT_BINARY_DIR}/manual/man1)
install(CODE "
  file(REMOVE_RECURSE \"${manual}\")
  file(MAKE_DIRECTORY \"${manual}\")
  execute_process(COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} \"$<TARGET_FILE:postern>\"
                          internal-manual \"${manual}\" COMMAND_ERROR_IS_FATAL ANY)")
install(DIRECTORY ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR})
install(FILES packaging/postern-guest.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

set(shells app/usage/shells)
install(FILES ${shells}/postern.bash DESTINATION ${data}/bash-completion/completions RENAME postern)
install(FILES ${shells}/postern.zsh DESTINATION ${data}/zsh/site-functions RENAME _postern)
install(FILES ${shells}/postern.fish DESTINATION ${data}/fish/vendor_completions.d)

# systemd looks in lib, whatever the library directory is.
install(FILES packaging/systemd/postern.service DESTINATION lib/systemd/system)
install(FILES packaging/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME postern.conf)
install(FILES packaging/systemd/config.yaml packaging/systemd/namespaces.conf
        DESTINATION ${data}/postern/systemd)
install(PROGRAMS packaging/systemd/upgrade DESTINATION ${data}/postern/systemd)
install(FILES packaging/apparmor/usr.bin.postern DESTINATION ${data}/postern/apparmor)

install(DIRECTORY configs/ DESTINATION ${data}/postern PATTERN presets EXCLUDE)
install(FILES README.md CHANGELOG.md SECURITY.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
