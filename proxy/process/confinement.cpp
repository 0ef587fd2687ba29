#include "proxy/process/confinement.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include <openssl/ssl.h>

#include "proxy/process/confinement_layers.hpp"

namespace postern {
namespace {

#ifdef POSTERN_SANITIZED
constexpr Leeway leeway_of_this_build = Leeway::sanitizers;
#else
constexpr Leeway leeway_of_this_build = Leeway::none;
#endif

bool has_other_threads() {
  std::error_code ignored;
  const std::filesystem::directory_iterator threads("/proc/self/task", ignored);
  return std::distance(begin(threads), end(threads)) > 1;
}

Result<> drop_privileges() {
  // Only a privileged process may shrink its bounding set. To any other, under no_new_privs, that
  // set means nothing.
  for (unsigned long capability = 0; ::prctl(PR_CAPBSET_DROP, capability, 0UL, 0UL, 0UL) == 0;) {
    ++capability;
  }
  // The ambient set empties with these.
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  const std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  if (::syscall(SYS_capset, &header, none.data()) != 0) {
    return fail_errno("the proxy cannot drop its capabilities");
  }
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) != 0) {
    return fail_errno("the proxy cannot set no_new_privs");
  }
  return {};
}

bool can_make_files_in(const std::filesystem::path& directory) {
  return ::faccessat(AT_FDCWD, directory.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) == 0;
}

}  // namespace

Result<Confinement> confine_process(const std::filesystem::path& audit_directory, Leeway leeway) {
  // ThreadSanitizer has a thread of its own.
  if (leeway == Leeway::none && has_other_threads()) {
    return fail("the proxy cannot confine itself, since it has started a thread");
  }
  // The host's openssl.cnf and the providers that it names can't be loaded later.
  if (OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, nullptr) != 1) return fail("OpenSSL can't start");
  std::error_code error;
  const auto absolute = std::filesystem::absolute(audit_directory, error);
  if (::chdir(audit_directory.c_str()) != 0) {
    return fail_errno("cannot open the audit directory {}", audit_directory.native());
  }
  if (auto dropped = drop_privileges(); !dropped) return pass(dropped);
  if (!can_make_files_in(".") && errno == EACCES) {
    return fail(
        "cannot write to the audit directory {}: the proxy has no privileges, even under root, so "
        "the directory's owner and mode must let uid {} in",
        audit_directory.native(), ::geteuid());
  }

  Confinement confinement{landlock_version() > 0, can_make_files_in(absolute) ? absolute : "."};
  if (confinement.has_landlock) {
    if (auto restricted = restrict_with_landlock(leeway); !restricted) return pass(restricted);
  }
  if (auto restricted = restrict_system_calls(leeway); !restricted) return pass(restricted);
  return confinement;
}

const Result<Confinement>& confine_proxy(const std::filesystem::path& audit_directory) {
  static const auto confinement = confine_process(audit_directory, leeway_of_this_build);
  return confinement;
}

Result<> confine_to_directories(std::span<const int> directories) {
  if (OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, nullptr) != 1) return fail("OpenSSL can't start");
  auto done = drop_privileges();
  // The first version lets no file move from one directory to another.
  if (done && landlock_version() > 1) done = restrict_to_beneath(directories, leeway_of_this_build);
  return done ? restrict_to_file_calls(leeway_of_this_build) : done;
}

}  // namespace postern
