#include "proxy/session/ledger.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <thread>
#include <utility>

#include "proxy/core/text.hpp"
#include "proxy/session/ledger_file.hpp"

namespace postern {
namespace {

// Proxies lock single bytes of the file: one for each place, and this one for the names. These are
// the locks that belong to a process, since all share one open file.
constexpr std::size_t names_lock_byte = std::tuple_size_v<decltype(LedgerCounts::connections)>;
// It is held for one small read and write.
constexpr int names_lock_tries = 1000;
constexpr std::chrono::microseconds names_lock_pause{200};

struct flock ledger_byte_lock(int type, std::size_t byte) {
  struct flock lock{};
  lock.l_type = static_cast<short>(type);
  lock.l_start = static_cast<off_t>(byte);
  lock.l_len = 1;
  return lock;
}

bool set_ledger_lock(const UniqueFd& file, int type, std::size_t byte) {
  auto lock = ledger_byte_lock(type, byte);
  return ::fcntl(file.get(), F_SETLK, &lock) == 0;
}

bool is_locked_by_another_proxy(const UniqueFd& file, std::size_t byte) {
  auto lock = ledger_byte_lock(F_WRLCK, byte);
  return ::fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

// FNV-1a. Hosts that collide share an account, which gains a sandbox nothing.
std::uint64_t account_hash(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash | 1U;
}

// Null if the table is full.
template <class Account, std::size_t size>
Account* find_or_open_account(std::array<Account, size>& table, std::uint64_t hash) {
  for (std::size_t step = 0; step < size; ++step) {
    Account& account = table.at((hash % size + step) % size);
    auto holder = account.hash.load();
    if (holder == 0 && account.hash.compare_exchange_strong(holder, hash)) return &account;
    if (holder == hash) return &account;
  }
  return nullptr;
}

using ReasonCodeText = std::array<char, 32>;
using ReasonCodeWords = std::array<std::uint64_t, 4>;

}  // namespace

SharedCount& LedgerCounts::uploaded_to(std::string_view host) {
  return account_of(account_hash(host));
}

SharedCount& LedgerCounts::account_of(std::uint64_t host_hash) {
  HostBytes* own = find_or_open_account(hosts, host_hash);
  return (own != nullptr ? *own : hosts.at(host_hash % hosts.size())).uploaded;
}

void LedgerCounts::count_decision(std::string_view reason_code) {
  Decisions* account = find_or_open_account(decisions, account_hash(reason_code));
  if (account == nullptr) return;
  if (account->count == 0) {
    ReasonCodeText text{};
    reason_code.copy(text.data(), text.size() - 1);
    std::ranges::copy(std::bit_cast<ReasonCodeWords>(text), account->code.begin());
  }
  ++account->count;
}

std::map<std::string, std::uint64_t> LedgerCounts::decisions_by_code() const {
  std::map<std::string, std::uint64_t> counted;
  for (const Decisions& account : decisions) {
    if (account.count == 0) continue;
    ReasonCodeWords words{};
    std::ranges::copy(account.code, words.begin());
    auto text = std::bit_cast<ReasonCodeText>(words);
    text.back() = '\0';
    counted[printable(text.data())] += account.count;
  }
  return counted;
}

void Ledger::Unmap::operator()(char* start) const {
  ::munmap(start, size);
}

Ledger::Ledger(UniqueFd file, char* start, std::size_t counts_at)
    : file_(std::move(file)),
      mapping_(start, Unmap{counts_at + sizeof(LedgerCounts)}),
      counts_(reinterpret_cast<LedgerCounts*>(start + counts_at)),
      end_(counts_at + sizeof(LedgerCounts)) {}

Result<Ledger> Ledger::open(UniqueFd file, bool resumed) {
  Result<std::size_t> counts_at = 0;
  if (file) counts_at = resumed ? resume_ledger_file(file.get()) : begin_ledger_file(file.get());
  if (!counts_at) return pass(counts_at);
  void* memory = ::mmap(nullptr, *counts_at + sizeof(LedgerCounts), PROT_READ | PROT_WRITE,
                        file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file.get(), 0);
  if (memory == MAP_FAILED) return fail_errno("cannot map the session's ledger");
  return Ledger(std::move(file), static_cast<char*>(memory), *counts_at);
}

// With no place, as on a file system that has no such locks, it acts as the only proxy.
void Ledger::join() {
  for (std::size_t place = 0; file_ && !place_ && place < counts_->connections.size(); ++place) {
    if (set_ledger_lock(file_, F_WRLCK, place)) place_ = place;
  }
  count_connection(0);
}

void Ledger::count_connection(std::int64_t change) {
  own_connections_ += static_cast<std::uint64_t>(change);
  if (place_) counts_->connections.at(*place_) = own_connections_;
}

bool Ledger::has_more_connections_than(std::uint64_t limit) const {
  const auto count = [this](bool only_living) {
    std::uint64_t open = own_connections_;
    for (std::size_t place = 0; place_ && place < counts_->connections.size(); ++place) {
      const std::uint64_t there = place == place_ ? 0 : counts_->connections.at(place).load();
      if (there > 0 && (!only_living || is_locked_by_another_proxy(file_, place))) open += there;
    }
    return open;
  };
  return count(false) > limit && count(true) > limit;
}

Ledger::NamesLock::NamesLock(const Ledger& ledger) : ledger_(ledger) {
  if (!ledger.place_) return;
  for (int tries = 1; !set_ledger_lock(ledger.file_, F_WRLCK, names_lock_byte); ++tries) {
    is_held_ = tries < names_lock_tries;
    if (!is_held_) return;
    std::this_thread::sleep_for(names_lock_pause);
  }
}

Ledger::NamesLock::~NamesLock() {
  if (ledger_.place_ && is_held_) set_ledger_lock(ledger_.file_, F_UNLCK, names_lock_byte);
}

Result<std::vector<Hostname>> Ledger::read_new_names() {
  std::vector<Hostname> names;
  if (!file_) return names;
  auto text = read_ledger_from(file_.get(), end_);
  if (!text) return pass(text);
  auto lines = split(*text, '\n');
  // A line without its end was never answered, and is written over.
  const std::size_t whole = text->size() - lines.back().size();
  lines.pop_back();
  names.reserve(lines.size());
  for (const auto line : lines) {
    auto name = Hostname::parse(line);
    if (!name) return fail("the session's ledger in the state directory is damaged");
    names.push_back(std::move(*name));
  }
  end_ += whole;
  return names;
}

Result<> Ledger::add_name(const Hostname& name, const NamesLock& lock) {
  if (!file_) return {};
  if (!lock) return fail("another proxy holds the session's ledger");
  const std::string line = name.to_string() + "\n";
  auto written = write_ledger_at(file_.get(), end_, line);
  if (written) end_ += line.size();
  return written;
}

}  // namespace postern
