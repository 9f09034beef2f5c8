#ifdef USE_CUDNN
#include "caffe/gpu/cudnn_algorithms.hpp"

#include <optional>
#include <tuple>

#include "caffe/common.hpp"

namespace caffe::cudnn {
namespace {

// cuDNN lists each of at most eight algorithms once for each kind of arithmetic.
constexpr int kMostCandidates = 32;

// The others are Fourier's and Winograd's, whose tiles turn zeros into noise and spread a huge
// value.
bool SumsDirectly(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_DIRECT;
}
bool SumsDirectly(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
}
bool SumsDirectly(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 ||
         algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
}

// `list` ranks cuDNN's candidates, fastest first. The workspace in that list may be for tensor-core
// arithmetic, so `workspace` asks again, for the descriptor's own.
template <class Candidate, class List, class Workspace>
auto Choose(size_t limit, List list, Workspace workspace) {
  Candidate candidates[kMostCandidates];
  int count = 0;
  CUDNN_CHECK(list(&count, candidates));
  std::optional<std::tuple<size_t, bool, int>> best;  // Bytes over the limit, random order, rank.
  for (int rank = 0; rank < count; ++rank) {
    const Candidate& candidate = candidates[rank];
    size_t bytes = 0;
    if (candidate.status != CUDNN_STATUS_SUCCESS || !SumsDirectly(candidate.algo)) continue;
    if (workspace(candidate.algo, &bytes) != CUDNN_STATUS_SUCCESS) continue;
    const std::tuple cost(bytes > limit ? bytes - limit : 0,
                          candidate.determinism != CUDNN_DETERMINISTIC, rank);
    if (!best || cost < *best) best = cost;
  }
  if (!best) LOG(FATAL) << "cuDNN has no algorithm for this convolution: use 'engine: CAFFE'";
  const size_t excess = std::get<0>(*best);
  LOG_IF(WARNING, excess > 0) << ErrorScope::Describe() << "cuDNN's leanest algorithm needs "
                              << limit + excess << " bytes of workspace; the limit is " << limit;
  return candidates[std::get<2>(*best)].algo;
}

}  // namespace

cudnnConvolutionFwdAlgo_t ForwardAlgorithm(const Convolution& c, size_t limit) {
  return Choose<cudnnConvolutionFwdAlgoPerf_t>(
      limit,
      [&](int* count, auto* found) {
        return cudnnGetConvolutionForwardAlgorithm_v7(c.handle, c.x, c.w, c.conv, c.y,
                                                      kMostCandidates, count, found);
      },
      [&](auto algorithm, size_t* bytes) {
        return cudnnGetConvolutionForwardWorkspaceSize(c.handle, c.x, c.w, c.conv, c.y, algorithm,
                                                       bytes);
      });
}

cudnnConvolutionBwdFilterAlgo_t BackwardFilterAlgorithm(const Convolution& c, size_t limit) {
  return Choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
      limit,
      [&](int* count, auto* found) {
        return cudnnGetConvolutionBackwardFilterAlgorithm_v7(c.handle, c.x, c.y, c.conv, c.w,
                                                             kMostCandidates, count, found);
      },
      [&](auto algorithm, size_t* bytes) {
        return cudnnGetConvolutionBackwardFilterWorkspaceSize(c.handle, c.x, c.y, c.conv, c.w,
                                                              algorithm, bytes);
      });
}

cudnnConvolutionBwdDataAlgo_t BackwardDataAlgorithm(const Convolution& c, size_t limit) {
  return Choose<cudnnConvolutionBwdDataAlgoPerf_t>(
      limit,
      [&](int* count, auto* found) {
        return cudnnGetConvolutionBackwardDataAlgorithm_v7(c.handle, c.w, c.y, c.conv, c.x,
                                                           kMostCandidates, count, found);
      },
      [&](auto algorithm, size_t* bytes) {
        return cudnnGetConvolutionBackwardDataWorkspaceSize(c.handle, c.w, c.y, c.conv, c.x,
                                                            algorithm, bytes);
      });
}

}  // namespace caffe::cudnn
#endif  // USE_CUDNN
