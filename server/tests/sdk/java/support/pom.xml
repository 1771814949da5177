<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>rollcall</groupId>
    <artifactId>java-sdk-tests</artifactId>
    <version>0</version>
  </parent>
  <artifactId>support</artifactId>
  <description>Helpers that work under every version of the SDK</description>

  <dependencies>
    <dependency>
      <groupId>com.alibaba.nacos</groupId>
      <artifactId>nacos-client</artifactId>
      <version>${nacos1.version}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>
</project>
