#ifndef CAFFE_DATA_FORK_HPP_
#define CAFFE_DATA_FORK_HPP_

#include <sys/types.h>
#include <unistd.h>

#include <boost/shared_ptr.hpp>
#include <shared_mutex>

namespace caffe {

// The process in which an object was made. A forked child inherits the object, but neither its
// threads nor the right to use its databases.
class OwningProcess {
 public:
  bool IsThisOne() const { return getpid() == id_; }
  // Throws in any other process.
  void Require() const;

 private:
  pid_t id_ = getpid();
};

// While the result lives, fork() waits. So a child never inherits a lock that a prefetch thread
// held inside glog, OpenCV or a database.
std::shared_lock<std::shared_mutex> DelayForks();

// A forked child leaks the object: destroying it would wait for a thread that is not there, and
// give up the parent's locks.
template <typename Base>
boost::shared_ptr<Base> DestroyedByThisProcess(Base* object) {
  return boost::shared_ptr<Base>(object, [owner = OwningProcess()](Base* released) {
    if (owner.IsThisOne()) delete released;
  });
}

}  // namespace caffe

// REGISTER_LAYER_CLASS, for a layer that has a thread.
#define REGISTER_PREFETCHING_LAYER(type)                                        \
  template <typename Dtype>                                                     \
  shared_ptr<Layer<Dtype>> New##type##Layer(const LayerParameter& param) {      \
    return DestroyedByThisProcess<Layer<Dtype>>(new type##Layer<Dtype>(param)); \
  }                                                                             \
  REGISTER_LAYER_CREATOR(type, New##type##Layer)

#endif  // CAFFE_DATA_FORK_HPP_
