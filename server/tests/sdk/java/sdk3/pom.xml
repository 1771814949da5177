<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>rollcall</groupId>
    <artifactId>java-sdk-tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>sdk3</artifactId>
  <description>The newest SDK, with all that it adds</description>

  <dependencies>
    <dependency>
      <groupId>rollcall</groupId>
      <artifactId>sdk2</artifactId>
      <version>0</version>
    </dependency>
    <dependency>
      <groupId>com.alibaba.nacos</groupId>
      <artifactId>nacos-client</artifactId>
      <version>${nacos3.version}</version>
    </dependency>
  </dependencies>
</project>
