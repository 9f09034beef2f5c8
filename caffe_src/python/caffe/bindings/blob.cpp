#include "blob.hpp"

#include <pybind11/numpy.h>

#include <cstdint>

namespace caffe::python {
namespace {

BlobShape ShapeOf(const py::args& sizes) {
  BlobShape shape;
  for (py::handle size : sizes) {
    const auto index = py::reinterpret_steal<py::object>(PyNumber_Index(size.ptr()));
    if (!index) throw py::error_already_set();
    shape.add_dim(index.cast<int64_t>());
  }
  return shape;
}

// The array shares the memory's ownership, so it outlives a growing reshape and the net.
py::array_t<float> View(const BlobHandle& handle, bool diff) {
  const auto blob = handle.get();
  // A blob that was never shaped has no axes and no element, unlike a scalar.
  if (blob->count() == 0) return py::array_t<float>(blob->num_axes() ? blob->shape() : vector{0});
  using Owner = shared_ptr<SyncedMemory>;
  const Owner& memory = diff ? blob->diff() : blob->data();
  ++memory->views;
  const py::capsule base(new Owner(memory), [](void* pointer) {
    const std::unique_ptr<Owner> owner(static_cast<Owner*>(pointer));
    --(*owner)->views;
  });
  return py::array_t<float>(blob->shape(), static_cast<float*>(memory->mutable_cpu_data()), base);
}

template <int (Blob<float>::*size)() const>
int Size(const BlobHandle& handle) {
  return (*handle.get().*size)();
}

py::list ToList(const BlobVec& self) {
  py::list handles;
  for (const auto& blob : self.blobs()) handles.append(BlobHandle(blob));
  return handles;
}

// Runs a list method on the blobs, which gives indices and slices their usual meaning.
auto ListEdit(const char* method) {
  return [method](const BlobVec& self, const py::args& arguments) {
    const py::list handles = ToList(self);
    handles.attr(method)(*arguments);
    std::vector<shared_ptr<Blob<float>>> edited;
    for (py::handle handle : handles) edited.push_back(handle.cast<BlobHandle>().get());
    self.blobs() = edited;
  };
}

}  // namespace

void BindBlob(py::module_& module) {
  py::class_<BlobHandle>(module, "Blob")
      .def_property_readonly("shape", [](const BlobHandle& self) { return self.get()->shape(); })
      .def_property_readonly("num", &Size<&Blob<float>::num>)
      .def_property_readonly("channels", &Size<&Blob<float>::channels>)
      .def_property_readonly("height", &Size<&Blob<float>::height>)
      .def_property_readonly("width", &Size<&Blob<float>::width>)
      .def_property_readonly("count", &Size<&Blob<float>::count>)
      .def_property_readonly("data", [](const BlobHandle& self) { return View(self, false); })
      .def_property_readonly("diff", [](const BlobHandle& self) { return View(self, true); })
#ifndef CPU_ONLY
      .def_property_readonly("_gpu_data_ptr",
                             [](const BlobHandle& self) {
                               return reinterpret_cast<uintptr_t>(self.get()->mutable_gpu_data());
                             })
      .def_property_readonly("_gpu_diff_ptr",
                             [](const BlobHandle& self) {
                               return reinterpret_cast<uintptr_t>(self.get()->mutable_gpu_diff());
                             })
#endif
      .def("reshape", [](const BlobHandle& self, const py::args& sizes) {
        self.get()->Reshape(ShapeOf(sizes));
      });

  py::class_<BlobVec> blob_vec(module, "BlobVec");
  blob_vec.def("__len__", [](const BlobVec& self) { return self.blobs().size(); })
      .def("__iter__", [](const BlobVec& self) { return py::iter(ToList(self)); })
      .def("__getitem__", [](const BlobVec& self,
                             py::handle index) { return ToList(self).attr("__getitem__")(index); })
      .def("add_blob", [](const BlobVec& self, const py::args& sizes) {
        const shared_ptr<Blob<float>> blob(new Blob<float>());
        blob->Reshape(ShapeOf(sizes));
        self.blobs().push_back(blob);
      });
  for (const char* method : {"__setitem__", "__delitem__", "append", "extend"}) {
    blob_vec.def(method, ListEdit(method));
  }
}

}  // namespace caffe::python
