<?xml version="1.0"?>
<package format="3">
  <name>tensorbus</name>
  <version>0.1.0</version>
  <description>
    Pass tensors between processes without a copy, and run ONNX models from one message into the next.
  </description>
  <maintainer email="tensorbus@example.invalid">The tensorbus project</maintainer>
  <license file="LICENSE">Apache-2.0</license>

  <buildtool_depend>cmake</buildtool_depend>
  <depend>cyclonedds</depend>
  <depend>libjpeg</depend>
  <depend>liblz4-dev</depend>
  <depend>libpng-dev</depend>
  <depend>libzstd-dev</depend>
  <depend>zlib</depend>

  <export>
    <build_type>cmake</build_type>
  </export>
</package>
