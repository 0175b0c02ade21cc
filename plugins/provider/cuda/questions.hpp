// How the tuner tells steps apart: what its answers are filed under, and whom it asks.
#pragma once

#include <string>

#include "kernels/kernel.hpp"
#include "runtime/options.hpp"

namespace tensorbus::provider::cuda {

/// Equal for steps that one routine can serve.
std::string question_of(const Problem& problem, const Kernel& plain, const Options& options);
/// Equal also for products, or attentions, whose numbers of rows differ by less than half. With
/// changing shapes, most steps then need no timing.
std::string similar_question_of(const Problem& problem, const Options& options);
/// Tiles are cut to the number of rows, so the answer to a similar question may be no candidate
/// now. The most promising one stands in then, since a search at each new length would stall a
/// model.
std::string carried_over(const std::string& answer, const Kernel& plain,
                         const std::vector<Kernel>& candidates);

bool may_use_cudnn(const Problem& problem);
bool may_use_cublas(const Problem& problem);

}  // namespace tensorbus::provider::cuda
