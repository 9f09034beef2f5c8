// caffe.Records: the records of a database, as a Data layer finds them.

#include "bindings.hpp"
#include "caffe/util/db.hpp"

namespace caffe::python {
namespace {

class Records {
 public:
  Records(const Path& source, const string& backend) : database_(db::GetDB(backend)) {
    const ErrorScope scope("source", source.native());
    database_->Open(source.native(), db::READ);
    cursor_.reset(database_->NewCursor());
  }

  py::bytes Next() {
    if (!cursor_->valid()) throw py::stop_iteration();
    const py::bytes record(cursor_->value());
    cursor_->Next();
    return record;
  }

 private:
  std::unique_ptr<db::DB> database_;
  std::unique_ptr<db::Cursor> cursor_;
};

const Extension kRecords([](py::module_& module) {
  py::class_<Records>(module, "Records", "The records of an 'lmdb' or a 'leveldb', in key order.")
      .def(py::init<const Path&, const string&>(), py::arg("source"), py::arg("backend"))
      .def("__iter__", [](Records& self) -> Records& { return self; })
      .def("__next__", &Records::Next);
});

}  // namespace
}  // namespace caffe::python
