<!-- Sqoop declares no dependencies, so these are the ones that an export needs.
     It fails on the newer commons-cli of Hadoop 3.5. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tocsin</groupId><artifactId>sqoop</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.sqoop</groupId><artifactId>sqoop</artifactId><version>1.4.7</version>
      <classifier>hadoop260</classifier>
      <exclusions>
        <exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.hadoop</groupId><artifactId>hadoop-client</artifactId><version>3.3.6</version>
    </dependency>
    <dependency>
      <groupId>org.apache.avro</groupId><artifactId>avro</artifactId><version>1.8.1</version>
    </dependency>
    <dependency>
      <groupId>commons-lang</groupId><artifactId>commons-lang</artifactId><version>2.6</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-reload4j</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
