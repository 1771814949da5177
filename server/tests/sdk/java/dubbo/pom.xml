<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>rollcall</groupId>
    <artifactId>java-sdk-tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>dubbo</artifactId>
  <description>A Dubbo provider and consumer</description>

  <dependencies>
    <dependency>
      <groupId>rollcall</groupId>
      <artifactId>support</artifactId>
      <version>0</version>
    </dependency>
    <dependency>
      <groupId>org.apache.dubbo</groupId>
      <artifactId>dubbo</artifactId>
      <version>3.3.7</version>
    </dependency>
    <dependency>
      <groupId>com.alibaba.nacos</groupId>
      <artifactId>nacos-client</artifactId>
      <version>${nacos2.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>${slf4j.version}</version>
    </dependency>
  </dependencies>
</project>
