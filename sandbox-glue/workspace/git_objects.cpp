#include "sandbox-glue/workspace/git_objects.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <ranges>

#include <boost/endian/conversion.hpp>

#include "proxy/core/crypto.hpp"
#include "proxy/core/encoding.hpp"
#include "sandbox-glue/view/directory.hpp"

namespace postern::view {
namespace {

constexpr std::size_t most_pack_files = 1024;

// After 8 bytes come 256 running counts, of which the last is the total, and then the sorted names.
bool pack_index_lists(const Path& file, const std::string& name) {
  constexpr off_t names_start = 8 + (256 * 4);
  const UniqueFd index(::open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  std::array<unsigned char, 4> total{};
  if (::pread(index.get(), total.data(), total.size(), names_start - 4) != 4) return false;
  const auto name_at = [&](std::uint32_t at) {
    std::string bytes(name.size(), '\0');
    const auto offset = names_start + static_cast<off_t>(at * bytes.size());
    std::ignore = ::pread(index.get(), bytes.data(), bytes.size(), offset);
    return bytes;
  };
  return std::ranges::binary_search(std::views::iota(0U, boost::endian::load_big_u32(total.data())),
                                    name, {}, name_at);
}

}  // namespace

bool has_blob(const Path& objects, std::string_view content) {
  const auto blob = fmt::format("blob {}{}{}", content.size(), '\0', content);
  const auto packs = list(objects / "pack", most_pack_files);
  return std::ranges::any_of(std::array{sha1(blob), sha256(blob)}, [&](const std::string& name) {
    if (name.empty()) return false;
    const auto is_packed = [&](const Listed& file) {
      return file.name.ends_with(".idx") && pack_index_lists(objects / "pack" / file.name, name);
    };
    return is_file(objects / to_hex(name).insert(2, "/")) || std::ranges::any_of(packs, is_packed);
  });
}

}  // namespace postern::view
