#include "app/kubernetes/ended_pods.hpp"

#include <unistd.h>

#include "app/state/stored_format.hpp"

namespace postern {
namespace {

struct EndedPodsFile {
  std::uint64_t version = 1;
  std::vector<std::string> uids;
};
BOOST_DESCRIBE_STRUCT(EndedPodsFile, (), (version, uids))

}  // namespace

Result<EndedPods> EndedPods::load(std::filesystem::path file) {
  EndedPods ended(std::move(file));
  auto stored = read_or_default<EndedPodsFile>(ended.file_);
  if (!stored) return pass(stored);
  ended.uids_.insert(stored->uids.begin(), stored->uids.end());
  return ended;
}

Result<> EndedPods::add(const std::string& uid) {
  uids_.insert(uid);
  return write_document(file_, EndedPodsFile{.uids = {uids_.begin(), uids_.end()}});
}

}  // namespace postern
