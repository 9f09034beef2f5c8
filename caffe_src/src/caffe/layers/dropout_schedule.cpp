#include "caffe/layers/dropout_schedule.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "caffe/common.hpp"

namespace caffe {
namespace {

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

// Unlike strtod, from_chars does not depend on the locale.
template <class Number>
bool ParseAll(std::string_view text, Number* number) {
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, *number);
  return result.ec == std::errc() && result.ptr == end;
}

struct EntryReader {
  const std::string& field;
  size_t number;
  std::string_view entry;

  void Refuse(const std::string& reason) const {
    LOG(FATAL) << field << ", entry " << number << " \"" << entry << "\": " << reason;
  }

  double Rate(std::string_view text) const {
    double rate = 0;
    if (!ParseAll(Trim(text), &rate) || std::signbit(rate) || !(rate < 1)) {
      Refuse("a rate must be a number in [0, 1); write v, v*n or a->b*n");
    }
    return rate;
  }

  double Epochs(std::string_view text) const {
    uint32_t epochs = 0;
    if (!ParseAll(Trim(text), &epochs) || epochs == 0) {
      Refuse("the epochs after * must be an integer in [1, " + std::to_string(UINT32_MAX) + "]");
    }
    return epochs;
  }
};

}  // namespace

DropoutSchedule::DropoutSchedule(const std::string& text, const std::string& field) {
  constexpr size_t kNone = std::string_view::npos;
  std::string_view list = Trim(text);
  if (list.size() >= 2 && list.front() == '(' && list.back() == ')') {
    list = list.substr(1, list.size() - 2);
  }
  double start = 0;
  for (size_t first = 0; first <= list.size();) {
    const size_t colon = std::min(list.find(':', first), list.size());
    const std::string_view entry = Trim(list.substr(first, colon - first));
    first = colon + 1;

    const EntryReader read = {field, entries_.size() + 1, entry};
    const size_t star = entry.find('*');
    const std::string_view rates = entry.substr(0, star);
    const size_t arrow = rates.find("->");
    const double from = read.Rate(rates.substr(0, arrow));
    const double to = arrow == kNone ? from : read.Rate(rates.substr(arrow + 2));
    if (arrow != kNone && star == kNone) read.Refuse("a ramp needs its epochs, as in a->b*n");
    const double epochs = star == kNone ? 1 : read.Epochs(entry.substr(star + 1));
    entries_.push_back({std::string(entry), from, to, start, epochs});
    start += epochs;
  }
}

int DropoutSchedule::EntryIndex(double epochs_done) const {
  if (!(epochs_done >= 0)) LOG(FATAL) << "epochs_done is " << epochs_done << "; it must be >= 0";
  const auto next = std::partition_point(entries_.begin(), entries_.end(),
                                         [&](const Entry& e) { return e.start <= epochs_done; });
  return static_cast<int>(next - entries_.begin()) - 1;
}

double DropoutSchedule::Rate(double epochs_done) const {
  const Entry& entry = entries_[EntryIndex(epochs_done)];
  const double share = (epochs_done - entry.start) / entry.epochs;
  if (share >= 1) return entry.to;
  // Rounding must not carry a ramp past its end, which may be just below 1.
  const auto [low, high] = std::minmax(entry.from, entry.to);
  return std::clamp(entry.from + (entry.to - entry.from) * share, low, high);
}

}  // namespace caffe
