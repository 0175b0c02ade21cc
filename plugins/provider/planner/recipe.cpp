#include "planner/recipe.hpp"

#include <unordered_map>

#include "planner/host_steps.hpp"

namespace tensorbus::provider {
namespace {

/// Up to this size a constant is computed at once, and known by its bytes.
constexpr std::size_t small_bytes = 16 << 10;

/// Follows each recipe once, however many others use it.
class Kitchen {
 public:
  std::vector<std::byte> make(const Recipe& recipe) {
    if (recipe.stored) return recipe.stored->bytes;
    std::vector<std::byte> bytes(recipe.bytes);
    std::vector<std::byte*> bases{bytes.data()};
    for (const auto& source : recipe.sources) bases.push_back(bytes_of(*source));
    for (const Step& step : recipe.steps) run_on_host(step, bases);
    return bytes;
  }

 private:
  std::byte* bytes_of(const Recipe& recipe) {
    if (recipe.stored) return const_cast<std::byte*>(recipe.stored->bytes.data());
    if (!made_.contains(recipe.id)) made_.emplace(recipe.id, make(recipe));
    return made_[recipe.id].data();
  }

  std::unordered_map<std::uint64_t, std::vector<std::byte>> made_;
};

}  // namespace

std::shared_ptr<const Recipe> Recipe::of(std::shared_ptr<const Constant> values) {
  return std::make_shared<Recipe>(Recipe{values->id, values->bytes.size(), std::move(values)});
}

std::shared_ptr<const Recipe> Recipe::of(const Plan& plan, std::vector<Step> steps) {
  Recipe recipe{.bytes = plan.buffers[steps.at(0).output.buffer].bytes, .steps = std::move(steps)};
  bool is_cheap = recipe.bytes <= small_bytes;
  for (Step& step : recipe.steps) {
    step.output.buffer = 0;
    for (Tensor& input : step.inputs) {
      const auto& source = recipe.sources.emplace_back(plan.buffers[input.buffer].recipe);
      is_cheap &= source->stored != nullptr;
      input.buffer = static_cast<int>(recipe.sources.size());
    }
  }
  if (is_cheap) return of(Constant::known_by_its_bytes(DType::other, {}, Kitchen().make(recipe)));
  std::string key = std::to_string(recipe.bytes);
  for (const Step& step : recipe.steps) key += ' ' + key_of(step);
  for (const auto& source : recipe.sources) key += ' ' + std::to_string(source->id);
  recipe.id = std::hash<std::string>{}(key);
  return std::make_shared<Recipe>(std::move(recipe));
}

std::vector<std::byte> Buffer::pack() const { return Kitchen().make(*recipe); }

std::uint64_t Buffer::packed_id() const { return recipe->id; }

}  // namespace tensorbus::provider
