#include "sandbox-glue/launch/syscall_filter.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstddef>
#include <optional>

#include "proxy/core/c_ptr.hpp"

namespace postern {
namespace {

struct RefusedCall {
  int number;
  std::optional<scmp_arg_cmp> when;
  std::uint32_t error = EPERM;
};

// The kernel ignores the upper half of the request, so the filter must too.
constexpr scmp_arg_cmp ioctl_request_is(scmp_datum_t request) {
  return {1, SCMP_CMP_MASKED_EQ, 0xffffffff, request};
}

// Above AF_PACKET lie the families that a network namespace may not confine, such as AF_VSOCK.
constexpr scmp_arg_cmp unusual_family{0, SCMP_CMP_GT, AF_PACKET, 0};

constexpr scmp_arg_cmp has_flag(unsigned argument, scmp_datum_t flag) {
  return {argument, SCMP_CMP_MASKED_EQ, flag, flag};
}

// From Linux 7.0 and 7.1, which the distribution's headers and libseccomp may predate.
constexpr scmp_datum_t unshare_empty_mounts = 0x100000;
constexpr scmp_datum_t as_new_namespace = 0x2;
constexpr int open_tree_attr_call = 467;

constexpr auto refused_sandbox_calls = std::to_array<RefusedCall>({
    {SCMP_SYS(socket), unusual_family},
    {SCMP_SYS(socketpair), unusual_family},
    // A ring makes sockets without a system call.
    {SCMP_SYS(io_uring_setup)},
    {SCMP_SYS(io_uring_enter)},
    {SCMP_SYS(io_uring_register)},
    {SCMP_SYS(ioctl), ioctl_request_is(TIOCSTI)},
    {SCMP_SYS(ioctl), ioctl_request_is(TIOCLINUX)},
    // The session keyring is inherited, and may hold the user's Kerberos tickets.
    {SCMP_SYS(keyctl)},
    {SCMP_SYS(add_key)},
    {SCMP_SYS(request_key)},
    // A mount namespace that is no copy of the sandbox's would lack its anchors. Callers fall back
    // as they do on an older kernel. The flags of `clone3` are out of a filter's sight.
    {SCMP_SYS(unshare), has_flag(0, unshare_empty_mounts), EINVAL},
    {SCMP_SYS(open_tree), has_flag(2, as_new_namespace), EINVAL},
    {SCMP_SYS(fsmount), has_flag(1, as_new_namespace), EINVAL},
    {SCMP_SYS(clone3), std::nullopt, ENOSYS},
});

// libseccomp can't translate a call that it does not know. This one has the same number everywhere.
int refuse_open_tree_attr() {
  constexpr std::uint32_t low_half = std::endian::native == std::endian::little ? 0 : 4;
  constexpr std::uint32_t flags_at =
      offsetof(seccomp_data, args) + (2 * sizeof(std::uint64_t)) + low_half;
  auto steps = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, open_tree_attr_call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, flags_at),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, as_new_namespace, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog program{steps.size(), steps.data()};
  return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0 ? 0 : -errno;
}

}  // namespace

int add_32_bit_entry_point(void* filter) {
  if (seccomp_arch_native() == SCMP_ARCH_X86_64) return seccomp_arch_add(filter, SCMP_ARCH_X86);
  if (seccomp_arch_native() == SCMP_ARCH_AARCH64) return seccomp_arch_add(filter, SCMP_ARCH_ARM);
  return 0;
}

Result<> install_sandbox_syscall_filter() {
  const CPtr<void, seccomp_release> filter(seccomp_init(SCMP_ACT_ALLOW));
  // Any other entry point, such as x32's, numbers its calls differently.
  int status = filter
                   ? seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS)
                   : -ENOMEM;
  // `socketcall` hides the family, so libseccomp refuses it each socket.
  if (status == 0) status = add_32_bit_entry_point(filter.get());
  for (const auto& [number, when, error] : refused_sandbox_calls) {
    if (status != 0) break;
    status = seccomp_rule_add_array(filter.get(), SCMP_ACT_ERRNO(error), number, when ? 1 : 0,
                                    when ? &*when : nullptr);
  }
  if (status == 0) status = seccomp_load(filter.get());
  if (status == 0) status = refuse_open_tree_attr();
  if (status == 0) return {};
  return fail("cannot install the seccomp filter: {}", std::generic_category().message(-status));
}

}  // namespace postern
