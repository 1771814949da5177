<?xml version="1.0" encoding="UTF-8"?>
<!--
  Maven lints and compiles each module, and writes its class path to target/classpath.
  `run` starts JUnit on that, once for each way that the server is set up. A module
  runs its own tests and those of the modules it depends on, under its own SDK version.
-->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rollcall</groupId>
  <artifactId>java-sdk-tests</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <modules>
    <module>support</module>
    <module>common</module>
    <module>sdk1</module>
    <module>sdk2</module>
    <module>sdk22</module>
    <module>sdk3</module>
    <module>spring</module>
    <module>dubbo</module>
  </modules>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <nacos1.version>1.4.8</nacos1.version>
    <nacos22.version>2.2.3</nacos22.version>
    <nacos2.version>2.5.1</nacos2.version>
    <nacos3.version>3.2.1</nacos3.version>
    <slf4j.version>1.7.36</slf4j.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.platform</groupId>
      <artifactId>junit-platform-console-standalone</artifactId>
      <version>1.11.4</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <compilerArgs>
            <arg>-Xlint:all,-processing</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <outputFile>${project.build.directory}/classpath</outputFile>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>google_checks.xml</configLocation>
          <violationSeverity>warning</violationSeverity>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
