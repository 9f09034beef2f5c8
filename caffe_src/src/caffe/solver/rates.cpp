#include "caffe/solver/rates.hpp"

#include <algorithm>
#include <cmath>

#include "caffe/base/error.hpp"

namespace caffe {
namespace {

// PyTorch's OneCycleLR has the same defaults.
constexpr double kRisingShare = 0.3;
constexpr double kFirstFactor = 1.0 / 25;
constexpr double kLastFactor = kFirstFactor / 1e4;

// Half a cosine from `from` at iteration `start` to `to` at `end`, and level from there on.
double Anneal(double from, double to, double start, double end, int iter) {
  const double done = end > start ? std::clamp((iter - start) / (end - start), 0.0, 1.0) : 0;
  return to + (from - to) * (1 + std::cos(M_PI * done)) / 2;
}

int Length(const SolverParameter& solver) {
  if (solver.max_iter() > 0) return solver.max_iter();
  throw Error("lr_policy \"" + solver.lr_policy() + "\" needs a max_iter above 0");
}

}  // namespace

double CosineFactor(const SolverParameter& solver, int iter) {
  return Anneal(1, 0, solver.warmup_iter(), Length(solver), iter);
}

double OneCycleFactor(const SolverParameter& solver, int iter) {
  const int length = Length(solver);
  const double peak = solver.has_warmup_iter() ? solver.warmup_iter() : kRisingShare * length - 1;
  return iter < peak ? Anneal(kFirstFactor, 1, 0, peak, iter)
                     : Anneal(1, kLastFactor, peak, length - 1, iter);
}

double WarmUpFactor(const SolverParameter& solver, int iter) {
  const int length = solver.warmup_iter();
  // One cycle has a rise of its own.
  if (iter >= length || solver.lr_policy() == "one_cycle") return 1;
  return (iter + 1.0) / length;
}

}  // namespace caffe
