// Both sides of SCRAM-SHA-256 (RFC 5802, RFC 7677), with the channel binding tls-server-end-point.
#pragma once

#include <optional>
#include <string>

#include <openssl/evp.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/result.hpp"
#include "proxy/core/secret.hpp"

namespace postern::scram {

inline constexpr std::string_view plain_mechanism = "SCRAM-SHA-256";
inline constexpr std::string_view bound_mechanism = "SCRAM-SHA-256-PLUS";

// SASLprep. As in PostgreSQL, a password that it does not accept stays as it is.
Secret prepared(const Secret& password);

struct Salting {
  std::string salt;
  std::uint32_t iterations;
};

// PBKDF2 of the prepared password, in steps, so that other work can go on between them.
class Derivation {
 public:
  Derivation(const Secret& password, const Salting& salting);
  // The salted password, once no iterations are left.
  std::optional<Secret> advance(std::uint32_t iterations);

 private:
  CPtr<EVP_MAC_CTX, EVP_MAC_CTX_free> mac_;
  std::string block_;
  std::string sum_;
  std::uint32_t left_;
};

// In both, `binding` is the hash of the server's certificate, or empty if there is none.
class Client {
 public:
  Client(std::string nonce, std::string_view binding, bool server_binds);

  std::string_view mechanism() const;
  std::string first() const { return header_ + transcript_; }
  Result<Salting> read_challenge(std::string_view challenge);
  std::string prove(const Secret& salted);
  // Whether the server has shown that it knows the password too.
  bool accepts(std::string_view last) const;

 private:
  std::string nonce_;
  std::string header_;
  std::string binding_;
  std::string transcript_;
  std::string signature_;
};

class Server {
 public:
  Server(std::string nonce, std::string_view binding, Salting salting)
      : nonce_(std::move(nonce)), binding_(binding), salting_(std::move(salting)) {}

  // As AuthenticationSASL lists them.
  std::string mechanisms() const;
  Result<std::string> challenge(std::string_view mechanism, std::string_view first);
  Result<> read_proof(std::string_view last);
  // The server's last message, if the proof was made with this password.
  std::optional<std::string> accept(const Secret& salted) const;

 private:
  std::string nonce_;
  std::string binding_;
  Salting salting_;
  std::string unproved_;  // what the client's last message must have before its proof
  std::string transcript_;
  std::string proof_;
};

}  // namespace postern::scram
