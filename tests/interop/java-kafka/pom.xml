<?xml version="1.0" encoding="UTF-8"?>
<!-- It only names the libraries that KafkaCheck.java runs with. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>plerion</groupId>
  <artifactId>java-kafka</artifactId>
  <version>1</version>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-clients</artifactId>
      <version>4.1.0</version>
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
