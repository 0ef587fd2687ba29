#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "broker/certificate_authority.hpp"
#include "proxy/flow/broker_messages.hpp"
#include "proxy/flow/leaf_cache.hpp"
#include "proxy/net/sockets.hpp"
#include "scratch.hpp"

namespace postern {
namespace {

using Days = std::chrono::days;

std::string public_pem_of(const EVP_PKEY& key) {
  const CPtr<BIO, BIO_free> writer(BIO_new(BIO_s_mem()));
  REQUIRE(PEM_write_bio_PUBKEY(writer.get(), &key) == 1);
  char* data = nullptr;
  const auto size = BIO_get_mem_data(writer.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

Result<IssuedLeaf> leaf_for(CertificateAuthority& authority, std::string_view host, WallTime now) {
  return authority.issue(*Host::parse(host), public_pem_of(*x509::make_p256_key()), now);
}

// What OpenSSL says under the strict checks that Python 3.13 turns on.
int verify(const CertificateAuthority& authority, const IssuedLeaf& leaf, const std::string& host,
           WallTime now) {
  const CPtr<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  for (const auto& root : x509::parse_certificates(authority.trusted_pem())) {
    X509_STORE_add_cert(store.get(), root.get());
  }
  const auto chain = x509::parse_certificates(leaf.chain_pem);
  const CPtr<X509_STORE_CTX, X509_STORE_CTX_free> context(X509_STORE_CTX_new());
  REQUIRE(X509_STORE_CTX_init(context.get(), store.get(), chain.at(0).get(), nullptr) == 1);
  X509_VERIFY_PARAM* checks = X509_STORE_CTX_get0_param(context.get());
  X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_X509_STRICT);
  X509_VERIFY_PARAM_set_purpose(checks, X509_PURPOSE_SSL_SERVER);
  X509_VERIFY_PARAM_set_time(checks, std::chrono::system_clock::to_time_t(now));
  if (IpAddress::parse(host)) {
    X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str());
  } else {
    X509_VERIFY_PARAM_set1_host(checks, host.c_str(), 0);
  }
  X509_verify_cert(context.get());
  return X509_STORE_CTX_get_error(context.get());
}

TEST_CASE("a leaf passes strict checks for its own host and no other") {
  const auto now = wall_now();
  auto authority = *CertificateAuthority::make_in_memory(now);
  const std::string longer_than_a_common_name = std::string(60, 'a') + ".example.test";
  const std::vector<std::string> hosts{"api.test", longer_than_a_common_name, "192.0.2.7",
                                       "2001:db8::7"};
  for (const auto& host : hosts) {
    const auto leaf = leaf_for(authority, host, now);
    REQUIRE(leaf);
    for (const auto& asked : hosts) {
      CAPTURE(host, asked);
      CHECK((verify(authority, *leaf, asked, now) == X509_V_OK) == (asked == host));
    }
    CHECK(verify(authority, *leaf, "sub.api.test", now) == X509_V_ERR_HOSTNAME_MISMATCH);
  }
}

TEST_CASE("a leaf suits a clock that is days behind, and is renewed well before it expires") {
  const auto now = wall_now();
  auto authority = *CertificateAuthority::make_in_memory(now);
  const auto leaf = *leaf_for(authority, "api.test", now);
  CHECK(verify(authority, leaf, "api.test", now - Days(3)) == X509_V_OK);
  CHECK(leaf.renew_at > now + Days(1));
  CHECK(verify(authority, leaf, "api.test", leaf.renew_at + Days(7)) == X509_V_OK);
  CHECK(verify(authority, leaf, "api.test", now + Days(31)) == X509_V_ERR_CERT_HAS_EXPIRED);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine owns its arguments
Task<Result<Leaf>> issue_due_at(CertificateAuthority& authority, IssueLeaf request,
                                WallTime renew_at) {
  const auto leaf = authority.issue(request.host, request.public_key_pem, wall_now());
  Leaf due{leaf.value().chain_pem, renew_at};
  co_return due;
}

// A steady clock stands still while the host sleeps.
TEST_CASE("a cached leaf is renewed once the wall clock has passed its time") {
  Loop loop;
  auto authority = *CertificateAuthority::make_in_memory(wall_now());
  auto [near, far] = socket_pair().value();
  Channel proxy(std::move(near), "the broker");
  Channel broker(std::move(far), "the proxy");
  WallTime renew_at = wall_now() - Days(1);
  broker.serve<IssueLeaf>([&](IssueLeaf request, const Descriptors& /*fds*/) {
    return issue_due_at(authority, std::move(request), renew_at);
  });
  LeafCache cache(proxy);
  const auto leaf = [&] { return loop.run(cache.leaf_for(*Host::parse("api.test"))).value(); };

  const auto overdue = leaf();
  renew_at = wall_now() + Days(1);
  const auto renewed = leaf();
  CHECK(renewed != overdue);
  CHECK(leaf() == renewed);
}

TEST_CASE("no leaf outlives the CA") {
  const auto now = wall_now();
  auto authority = *CertificateAuthority::make_in_memory(now);
  const auto until = x509::validity_of(*x509::parse_certificates(authority.trusted_pem())[0]).until;
  const auto last = *leaf_for(authority, "api.test", until - Days(1));
  CHECK(x509::validity_of(*x509::parse_certificates(last.chain_pem)[0]).until == until);
  CHECK(error_of(leaf_for(authority, "api.test", until)).contains("expired"));
}

TEST_CASE("only a P-256 public key gets a leaf") {
  auto authority = *CertificateAuthority::make_in_memory(wall_now());
  const x509::Key other(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-384"));
  for (const auto& pem : {std::string(), std::string("junk"), public_pem_of(*other)}) {
    CHECK(error_of(authority.issue(*Host::parse("api.test"), pem, wall_now())).contains("P-256"));
  }
}

TEST_CASE("a kept CA is made once, with a private key file") {
  const Scratch scratch;
  const CaFiles files{scratch / "ca/ca.pem", scratch / "ca/ca.key"};
  const auto now = wall_now();
  const auto first = CertificateAuthority::load_or_create(files, now);
  REQUIRE(first);
  using std::filesystem::perms;
  CHECK(status(files.key).permissions() == (perms::owner_read | perms::owner_write));
  CHECK(CertificateAuthority::load_or_create(files, now)->trusted_pem() == first->trusted_pem());

  SECTION("a key that a crash left without its certificate is used") {
    remove(files.certificate);
    auto second = *CertificateAuthority::load_or_create(files, now);
    CHECK(verify(*first, *leaf_for(second, "api.test", now), "api.test", now) == X509_V_OK);
  }
  SECTION("a damaged file is never replaced") {
    REQUIRE(replace_file(files.certificate, "junk"));
    CHECK(error_of(CertificateAuthority::load_or_create(files, now)).contains("remove"));
    CHECK(*read_file(files.certificate) == "junk");
  }
}

TEST_CASE("a supplied CA that clients would refuse is refused with the cause") {
  const Scratch scratch;
  const auto now = wall_now();
  const auto key = x509::make_p256_key();
  const auto root_for = [&](Days from, Days until) {
    return *x509::make_root(*key, {now + from, now + until});
  };
  const auto root = root_for(Days(-1), Days(1));
  const auto leaf =
      *x509::make_leaf(*Host::parse("api.test"), *key, {now, now + Days(1)}, *root, *key);
  const auto problem = [&](const std::string& certificate, const EVP_PKEY& with) {
    const CaFiles files{scratch.write("ca.pem", certificate),
                        scratch.write("ca.key", x509::private_pem(with).reveal())};
    return error_of(CertificateAuthority::load(files, now));
  };
  const x509::Key edwards(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"));

  CHECK(problem(x509::to_pem(*root), *key) == "no error");
  CHECK(problem("", *key).contains("not a file of certificates"));
  CHECK(problem(x509::to_pem(*root), *x509::make_p256_key()).contains("does not match"));
  CHECK(problem(x509::to_pem(*root), *edwards).contains("use EC, or RSA"));
  CHECK(problem(x509::to_pem(*leaf), *key).contains("is not a CA's"));
  CHECK(problem(x509::to_pem(*root_for(Days(-2), Days(-1))), *key).contains("expired"));
  CHECK(problem(x509::to_pem(*root_for(Days(1), Days(2))), *key).contains("not valid until"));

  const x509::Key short_rsa(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{1024}));
  CHECK(problem(x509::to_pem(*root), *short_rsa).contains("use EC, or RSA"));
  const auto with_key_file = [&](const std::filesystem::path& file) {
    return error_of(CertificateAuthority::load({scratch / "ca.pem", file}, now));
  };
  CHECK(with_key_file(scratch / "absent").contains("absent"));
  CHECK(with_key_file(scratch.write("junk", "junk")).contains("junk"));
  CHECK(with_key_file(scratch.write("locked", "-----BEGIN ENCRYPTED PRIVATE KEY-----\n"))
            .contains("has a passphrase"));
}

}  // namespace
}  // namespace postern
