#include "bus/latency.hpp"

#include <cmath>
#include <numeric>

#include "tensor/text.hpp"
#include "tensorbus/error.hpp"

namespace tensorbus {

double detail::LatencyCounts::middle_of(std::size_t bucket) {
  return std::ldexp(4.5 + static_cast<double>(bucket % 4), static_cast<int>(bucket / 4) - 1);
}

double LatencyHistogram::quantile_ns(double fraction) const {
  if (std::isnan(fraction) || fraction < 0 || fraction > 1) {
    detail::fail<ArgumentError>("fraction must be from 0 to 1, not ", fraction);
  }
  const double wanted = fraction * std::accumulate(counts.begin(), counts.end(), 0.0);
  double seen = 0;
  for (std::size_t bucket = 0; bucket < counts.size(); ++bucket) {
    seen += static_cast<double>(counts[bucket]);
    if (seen > 0 && seen >= wanted) return detail::LatencyCounts::middle_of(bucket);
  }
  return 0;
}

LatencyHistogram LatencyHistogram::since(const LatencyHistogram& earlier) const {
  LatencyHistogram recent = *this;
  for (std::size_t i = 0; i < std::min(counts.size(), earlier.counts.size()); ++i) {
    recent.counts[i] -= std::min(counts[i], earlier.counts[i]);
  }
  return recent;
}

}  // namespace tensorbus
