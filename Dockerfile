# The CUDA image by default; --build-arg VARIANT=cpu gives the CPU image. See docs/docker-and-gpu.md.
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS toolchain
COPY debian-packages.txt /tmp/
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        python3-dev python3-venv xz-utils libjpeg-dev libpng-dev libtiff-dev libwebp-dev \
        $(sed 's/#.*//; s/libopencv[a-z-]*//g' /tmp/debian-packages.txt)
# Debian's OpenCV would add some 360 MB of GDAL, Mesa and LLVM to the image.
COPY tools/devtools /tools/devtools
ARG OPENCV_SOURCE
RUN cd /tools && python3 -m devtools.setup.build_hooks opencv /opencv \
    && mkdir /opencv-files && cp -a /opencv/installed/lib/*.so.* /opencv/installed/LICENSE /opencv-files

FROM toolchain AS build
# ccache hashes both, so these let it share results with a build outside the image.
ENV CXX=g++ LANG=C.UTF-8
ARG VARIANT=cuda
# Turing to Blackwell, and PTX for whatever follows.
ARG CUDAARCHS="75-real;80-real;90-real;100-real;120"
ARG CCACHE_DIR=/root/.cache/ccache
# The address of a copy of Caffe's tarball. A copy in patches/ is used without it.
ARG CAFFE_SOURCE
WORKDIR /src
COPY . .
# No --mount, nor anything else that Docker's classic builder lacks.
RUN python3 -m venv /opt/rankcaffe \
    && RANKCAFFE_BUILD=${VARIANT} /opt/rankcaffe/bin/pip install --verbose . \
        --config-settings=cmake.define.OpenCV_ROOT=/opencv/installed
# The Debian packages that hold the libraries which the build loads.
RUN LD_LIBRARY_PATH=/opencv-files ldd /opt/rankcaffe/lib/*/site-packages/caffe/*.so \
    | awk '$3 ~ "^/(usr|lib)" {print $3}' \
    | xargs realpath | sed 's|^/usr||; s|^|*|' | sort -u | xargs dpkg --search \
    | cut -d: -f1 | sort -u > /runtime-packages.txt && test -s /runtime-packages.txt

FROM ${BASE} AS runtime
COPY --from=build /runtime-packages.txt /tmp/
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates dataset-fashion-mnist python3 $(cat /tmp/runtime-packages.txt) \
    && apt-get clean && rm -r /var/lib/apt/lists/* /tmp/runtime-packages.txt \
    && useradd --uid 1000 --home-dir /experiments rankcaffe \
    && install --directory --owner rankcaffe --group rankcaffe /experiments
COPY --from=build /opencv-files /opt/opencv
RUN echo /opt/opencv > /etc/ld.so.conf.d/opencv.conf && ldconfig
COPY --from=build /opt/rankcaffe /opt/rankcaffe
# With HOME on the volume, downloads and converted data outlive the container, as the runs do.
ENV PATH=/opt/rankcaffe/bin:/usr/local/bin:/usr/bin:/bin HOME=/experiments \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER rankcaffe
WORKDIR /experiments
VOLUME /experiments
ENTRYPOINT ["rankcaffe"]
CMD ["--help"]
