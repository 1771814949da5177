<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>rollcall</groupId>
    <artifactId>java-sdk-tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>sdk22</artifactId>
  <description>The tests of sdk2 under SDK 2.2, which negotiates no abilities</description>

  <dependencies>
    <dependency>
      <groupId>rollcall</groupId>
      <artifactId>sdk2</artifactId>
      <version>0</version>
    </dependency>
    <dependency>
      <groupId>com.alibaba.nacos</groupId>
      <artifactId>nacos-client</artifactId>
      <version>${nacos22.version}</version>
    </dependency>
  </dependencies>
</project>
