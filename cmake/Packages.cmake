# `cpack` makes Debian packages. MPI, OpenCL and CUDA have their own, so that `leeway` needs none of them.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME leeway)
set(CPACK_PACKAGE_CONTACT "The Leeway project" CACHE STRING "The maintainer of the Debian packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_DEBIAN_CORE_PACKAGE_NAME leeway)
set(CPACK_COMPONENT_CORE_DESCRIPTION "The command, the C libraries with their headers, and the stand-in for HPVM's runtime.")
set(CPACK_DEBIAN_CORE_PACKAGE_SUGGESTS "leeway-mpi, leeway-opencl, leeway-cuda")
set(CPACK_COMPONENT_MPI_DESCRIPTION "Distributed tensors, and the command under mpirun.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "leeway (= ${PROJECT_VERSION})")
set(CPACK_COMPONENT_OPENCL_DESCRIPTION "OpenCL devices for the balancer.")
set(CPACK_DEBIAN_OPENCL_PACKAGE_DEPENDS "leeway (= ${PROJECT_VERSION})")
set(CPACK_COMPONENT_CUDA_DESCRIPTION "The GPU backend. It needs the CUDA runtime, cuBLAS and cuDNN that it was built with.")
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "leeway (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_PACKAGE_SHLIBDEPS OFF) # NVIDIA's libraries often belong to no package

include(CPack)
