#include "sandbox-glue/trust/nss_store.hpp"

#include <sqlite3.h>

#include <array>
#include <optional>

#include <fmt/core.h>
#include <openssl/asn1.h>

#include "proxy/core/c_ptr.hpp"
#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "sandbox-glue/trust/trust.hpp"

namespace postern::view {
namespace {

// A column is `a` and the number of a PKCS #11 attribute. NSS adds those of later releases itself.
constexpr std::string_view nss_schema = R"(
  PRAGMA page_size = 1024;
  CREATE TABLE {} (id PRIMARY KEY UNIQUE ON CONFLICT ABORT,
    a0, a1, a2, a3, a10, a11, a12, a80, a81, a82, a83, a84, a85, a86, a87, a88, a89, a8a, a8b, a90,
    a100, a101, a102, a103, a104, a105, a106, a107, a108, a109, a10a, a10b, a10c, a110, a111,
    a120, a121, a122, a123, a124, a125, a126, a127, a128, a129, a130, a131, a132, a133, a134,
    a160, a161, a162, a163, a164, a165, a166, a170, a180, a181, a200, a201, a202, a210,
    a300, a301, a302, a400, a401, a402, a403, a404, a405, a406, a480, a481, a482,
    a500, a501, a502, a503, a40000211, a40000212, a80000001,
    ace534351, ace534352, ace534353, ace534354, ace534355, ace534356, ace534357, ace534358,
    ace534364, ace534365, ace534366, ace534367, ace534368, ace534369, ace534373, ace534374,
    ace536351, ace536352, ace536353, ace536354, ace536355, ace536356, ace536357, ace536358,
    ace536359, ace53635a, ace53635b, ace53635c, ace53635d, ace53635e, ace53635f, ace536360,
    ace5363b4, ace5363b5, ad5a0db00);
)";

// A certificate object, then a trust object: CKT_NSS_TRUSTED_DELEGATOR for servers, and
// CKT_NSS_MUST_VERIFY_TRUST for clients, code and mail. `a5005a` is how NSS stores an empty value.
constexpr std::string_view nss_rows = R"(
  INSERT INTO nssPublic (id, a0, a1, a2, a3, a11, a80, a81, a82, a101, a102, a170)
    VALUES (2 * {number}, x'00000001', x'01', x'00', CAST('Postern {number}' AS BLOB), x'{der}',
            x'00000000', x'{issuer}', x'{serial}', x'{subject}', x'{sha1}', x'01');
  INSERT INTO nssPublic (id, a0, a1, a2, a3, a81, a82, a170,
                         ace536358, ace536359, ace53635a, ace53635b, ace536360, ace5363b4)
    VALUES (2 * {number} + 1, x'ce534353', x'01', x'00', x'a5005a', x'{issuer}', x'{serial}', x'01',
            x'ce534352', x'ce534353', x'ce534353', x'ce534353', x'00', x'{sha1}');
)";

struct DerElement {
  std::string_view whole;
  std::string_view content;
};

std::optional<DerElement> take_der_element(std::string_view& der) {
  const auto* start = reinterpret_cast<const unsigned char*>(der.data());
  const auto* content = start;
  long length = 0;
  int tag = 0;
  int tag_class = 0;
  const int form =
      ASN1_get_object(&content, &length, &tag, &tag_class, static_cast<long>(der.size()));
  if (form != 0 && form != V_ASN1_CONSTRUCTED) return std::nullopt;
  const auto header = static_cast<std::size_t>(content - start);
  const auto whole = der.substr(0, header + static_cast<std::size_t>(length));
  der.remove_prefix(whole.size());
  return DerElement{whole, whole.substr(header)};
}

// `d2i_X509` would set up the key decoders, which takes milliseconds of every start.
std::optional<std::string> nss_rows_for(const std::string_view der, int number) {
  constexpr char version_tag = '\xa0';
  std::string_view rest = der;
  for (int depth = 0; depth < 2; ++depth) {
    const auto sequence = take_der_element(rest);
    if (!sequence) return std::nullopt;
    rest = sequence->content;
  }
  if (rest.starts_with(version_tag) && !take_der_element(rest)) return std::nullopt;
  std::array<std::string, 5> fields;  // serial, algorithm, issuer, validity, subject
  for (auto& field : fields) {
    const auto element = take_der_element(rest);
    if (!element) return std::nullopt;
    field = to_hex(element->whole);
  }
  return fmt::format(fmt::runtime(nss_rows), fmt::arg("number", number),
                     fmt::arg("der", to_hex(der)), fmt::arg("serial", fields[0]),
                     fmt::arg("issuer", fields[2]), fmt::arg("subject", fields[4]),
                     fmt::arg("sha1", to_hex(sha1(der))));
}

Result<std::string> nss_database_file(const std::string& script) {
  sqlite3* opened = nullptr;
  const int status = sqlite3_open(":memory:", &opened);
  const CPtr<sqlite3, sqlite3_close> database(opened);
  if (status != SQLITE_OK ||
      sqlite3_exec(opened, script.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return fail("cannot make an NSS store: {}", sqlite3_errmsg(opened));
  }
  sqlite3_int64 size = 0;
  const CPtr<unsigned char, sqlite3_free> image(sqlite3_serialize(opened, "main", &size, 0));
  if (!image) return fail("cannot make an NSS store: out of memory");
  return std::string(image.get(), image.get() + size);
}

}  // namespace

Result<std::map<std::string, std::string>> nss_trust_store(std::string_view bundle) {
  auto script = fmt::format(nss_schema, "nssPublic");
  int number = 0;
  for (const auto& der : der_certificates_in(bundle)) {
    // A damaged one of the operator's is trusted nowhere, and must not cost the others their store.
    script += nss_rows_for(der, ++number).value_or("");
  }
  auto certificates = nss_database_file(script);
  if (!certificates) return pass(certificates);
  auto keys = nss_database_file(fmt::format(nss_schema, "nssPrivate"));
  if (!keys) return pass(keys);
  return std::map<std::string, std::string>{{"cert9.db", std::move(*certificates)},
                                            {"key4.db", std::move(*keys)}};
}

}  // namespace postern::view
