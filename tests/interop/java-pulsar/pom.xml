<?xml version="1.0" encoding="UTF-8"?>
<!-- It only names the libraries that the checks in this folder run with. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>plerion</groupId>
  <artifactId>java-pulsar</artifactId>
  <version>1</version>

  <dependencies>
    <!-- The client and the admin client, from a release that still takes old-style names. -->
    <dependency>
      <groupId>org.apache.pulsar</groupId>
      <artifactId>pulsar-client-all</artifactId>
      <version>4.0.7</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
      </plugin>
    </plugins>
  </build>
</project>
