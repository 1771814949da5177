<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>rollcall</groupId>
    <artifactId>java-sdk-tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>common</artifactId>
  <description>Tests that every version of the SDK passes</description>

  <dependencies>
    <dependency>
      <groupId>rollcall</groupId>
      <artifactId>support</artifactId>
      <version>0</version>
    </dependency>
    <dependency>
      <groupId>com.alibaba.nacos</groupId>
      <artifactId>nacos-client</artifactId>
      <version>${nacos1.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>${slf4j.version}</version>
    </dependency>
  </dependencies>
</project>
