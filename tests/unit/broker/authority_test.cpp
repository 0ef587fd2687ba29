#include <sys/file.h>

#include <thread>

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "broker/certificate_authority.hpp"
#include "faults.hpp"
#include "waiting.hpp"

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

Result<Leaf> leaf_for(CertificateAuthority& authority, std::string_view host, WallTime now) {
  return authority.issue(*Host::parse(host), public_pem_of(*x509::make_p256_key()), now);
}

// What OpenSSL says under the strict checks that Python 3.13 turns on.
int verify(const CertificateAuthority& authority, const Leaf& leaf, const std::string& host,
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

using Extensions = std::vector<std::pair<int, std::string>>;

// As somebody else's tools might make it. With no issuer it signs itself.
x509::Certificate foreign_ca(const char* name, EVP_PKEY& key, const Extensions& extensions = {},
                             const X509* issuer = nullptr, EVP_PKEY* issuer_key = nullptr,
                             int days = 9) {
  x509::Certificate made(X509_new());
  X509_set_version(made.get(), X509_VERSION_3);
  X509_NAME_add_entry_by_NID(X509_get_subject_name(made.get()), NID_commonName, MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name), -1, -1, 0);
  X509_set_issuer_name(made.get(), X509_get_subject_name(issuer != nullptr ? issuer : made.get()));
  X509_time_adj_ex(X509_getm_notBefore(made.get()), -9, 0, nullptr);
  X509_time_adj_ex(X509_getm_notAfter(made.get()), days, 0, nullptr);
  X509_set_pubkey(made.get(), &key);
  Extensions all = extensions;
  all.emplace_back(NID_basic_constraints, "critical,CA:TRUE");
  for (const auto& [nid, value] : all) {
    X509V3_CTX context{};
    const CPtr<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_nconf_nid(nullptr, &context, nid, value.c_str()));
    REQUIRE(X509_add_ext(made.get(), extension.get(), -1) == 1);
  }
  REQUIRE(X509_sign(made.get(), issuer_key != nullptr ? issuer_key : &key, EVP_sha256()) > 0);
  return made;
}

struct SuppliedAuthority {
  Result<CertificateAuthority> load(const std::string& certificates) const {
    return CertificateAuthority::load({scratch.write("ca.pem", certificates),
                                       scratch.write("ca.key", x509::private_pem(*key).reveal())},
                                      now);
  }
  std::vector<x509::Certificate> chain_below(const std::string& certificates) const {
    auto authority = load(certificates).value();
    return x509::parse_certificates(leaf_for(authority, "api.test", now).value().chain_pem);
  }

  Scratch scratch;
  WallTime now = wall_now();
  x509::Key key = x509::make_p256_key();
};

TEST_CASE_METHOD(SuppliedAuthority, "a supplied CA signs with the digest that suits its key") {
  const auto signature = [this](EVP_PKEY* made) {
    key.reset(made);
    const auto chain = chain_below(x509::to_pem(*foreign_ca("root", *key)));
    CHECK(X509_verify(chain.at(0).get(), key.get()) == 1);
    return X509_get_signature_nid(chain.at(0).get());
  };
  CHECK(signature(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-384")) == NID_ecdsa_with_SHA384);
  CHECK(signature(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-521")) == NID_ecdsa_with_SHA512);
  CHECK(signature(EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{2048})) ==
        NID_sha256WithRSAEncryption);
}

TEST_CASE_METHOD(SuppliedAuthority,
                 "an intermediate goes with each leaf, and its issuers are checked") {
  const auto root_key = x509::make_p256_key();
  const auto root = foreign_ca("root", *root_key);
  const auto own = foreign_ca("own", *key, {}, root.get(), root_key.get());
  const auto chain = chain_below(x509::to_pem(*root) + x509::to_pem(*own));
  REQUIRE(chain.size() == 2);
  CHECK(x509::to_pem(*chain.back()) == x509::to_pem(*own));

  const auto problem_below = [&](const x509::Certificate& issuer) {
    return error_of(load(x509::to_pem(*own) + x509::to_pem(*issuer)));
  };
  CHECK(problem_below(foreign_ca("root", *root_key, {}, nullptr, nullptr, -1))
            .starts_with("an issuer's certificate"));
  CHECK(problem_below(foreign_ca("root", *root_key, {{NID_ext_key_usage, "clientAuth"}}))
            .contains("serverAuth"));
}

TEST_CASE_METHOD(SuppliedAuthority,
                 "files that are damaged or locked give no CA, and ask nothing") {
  const auto root = foreign_ca("root", *key);
  const auto pem = x509::to_pem(*root);
  CHECK(error_of(load(pem + pem.substr(0, 99))).contains("not a file of certificates"));
  CHECK(error_of(CertificateAuthority::load({scratch / "absent"}, now)).contains("absent"));

  const CPtr<BIO, BIO_free> file(BIO_new_file((scratch / "locked").c_str(), "w"));
  std::string passphrase = "made-up";
  PEM_write_bio_PrivateKey(file.get(), key.get(), EVP_aes_128_cbc(), nullptr, 0, nullptr,
                           passphrase.data());
  REQUIRE(BIO_flush(file.get()) == 1);
  CHECK(
      error_of(CertificateAuthority::load({scratch.write("ca.pem", pem), scratch / "locked"}, now))
          .contains("has a passphrase"));

  ASN1_STRING_set(X509_getm_notAfter(root.get()), "junk", -1);
  CHECK(x509::validity_of(*root).until < now);
}

TEST_CASE_METHOD(SuppliedAuthority, "a certificate that can't be made is an error") {
  const std::string_view failure = "cannot make a certificate";
  CHECK(error_of(x509::make_root(*x509::parse_public_key(public_pem_of(*key)), {now, now}))
            .starts_with(failure));

  auto with_empty_key_id =
      load(x509::to_pem(*foreign_ca("root", *key, {{NID_subject_key_identifier, "DER:0400"}})));
  CHECK(error_of(leaf_for(with_empty_key_id.value(), "api.test", now)).starts_with(failure));
}

TEST_CASE("a kept CA that can't be saved whole is not used") {
  const Scratch scratch;
  const CaFiles files{scratch / "ca/ca.pem", scratch / "ca/ca.key"};
  const auto problem = [&] {
    return error_of(CertificateAuthority::load_or_create(files, wall_now()));
  };
  scratch.write("ca", "in the way");
  CHECK(problem().contains("cannot make the directory"));
  remove(scratch / "ca");
  for (const Trial& fault :
       {failing("flock", ENOLCK), failing("openat", EMFILE, {with_bits(2, O_DIRECTORY)})}) {
    CHECK(outcome_of(fault, [&] { return problem().contains("cannot lock"); }) == "done");
  }
  CHECK(on_a_full_disk(problem).contains("cannot write"));
  scratch.write("ca/ca.key", "junk");
  CHECK(problem().contains("no private key"));
  CHECK_FALSE(exists(files.certificate));
}

TEST_CASE_METHOD(SuppliedAuthority, "a CA that another process makes meanwhile is the one") {
  const CaFiles files{scratch / "public/ca.pem", scratch / "ca.key"};
  UniqueFd lock(::open((scratch / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  REQUIRE(::flock(lock.get(), LOCK_EX) == 0);
  std::string trusted;
  std::jthread waiting(
      [&] { trusted = CertificateAuthority::load_or_create(files, now).value().trusted_pem(); });
  Loop loop;
  run_until(loop, [&] { return exists(scratch / "public"); });
  const auto pem = x509::to_pem(*foreign_ca("root", *key));
  scratch.write("ca.key", x509::private_pem(*key).reveal());
  scratch.write("public/ca.pem", pem);
  lock.reset();
  waiting.join();
  CHECK(trusted == pem);
}

}  // namespace
}  // namespace postern
