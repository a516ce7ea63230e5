import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.security.HadoopThriftAuthBridge;
import org.apache.hive.service.server.HiveServer2;

/** Runs a metastore and HiveServer2 until EOF on standard input. */
public class Hive {
  public static void main(String[] arguments) throws Exception {
    var metastore = MetastoreConf.newMetastoreConf();
    int port = MetastoreConf.getIntVar(metastore, MetastoreConf.ConfVars.SERVER_PORT);
    new Thread(() -> {
      try {
        HiveMetaStore.startMetaStore(port, HadoopThriftAuthBridge.getBridge(), metastore);
      } catch (Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
      }
    }).start();
    var conf = new HiveConf();
    conf.set("hive.metastore.uris", "thrift://127.0.0.1:" + port);
    try {
      var server = new HiveServer2();
      server.init(conf);
      server.start();
      System.in.read();
    } catch (Throwable error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }
}
