#ifndef CAFFE_NET_SCORES_HPP_
#define CAFFE_NET_SCORES_HPP_

#include <string>
#include <vector>

#include "caffe/net.hpp"

namespace caffe {

// The means of a net's outputs over the batches of a test. Each value counts by the samples that
// it is about: a class's accuracy by that class's labels, and ignored labels not at all.
template <typename Dtype>
class Scores {
 public:
  explicit Scores(const Net<Dtype>& net) : net_(net), totals_(net.num_outputs()) {}

  // Call it after each forward pass, with that pass's loss.
  void Add(Dtype loss);

  double Loss() const { return loss_.Mean(); }
  // Of one of net.output_blobs(). A value that no sample was about is 0.
  std::vector<Dtype> Means(int output) const;
  // "NAME = MEAN" for each value of each output, with its share of the loss.
  std::vector<std::string> Lines() const;

 private:
  struct Total {
    double sum = 0, weight = 0;

    void Add(double value, double samples);
    double Mean() const { return weight > 0 ? sum / weight : 0; }
  };

  const Net<Dtype>& net_;
  std::vector<std::vector<Total>> totals_;
  Total loss_;
};

// For each position that an Accuracy layer or a classification loss has just judged, the class with
// the highest score; -1 where a score is NaN. Accuracy counts a tie as wrong, so of tied classes
// this gives one that is not the label.
template <typename Dtype>
std::vector<int> Predictions(const Net<Dtype>& net, const std::string& layer);

}  // namespace caffe

#endif  // CAFFE_NET_SCORES_HPP_
